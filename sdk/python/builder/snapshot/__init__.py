"""Makes a component: the interpreter, with the memory that it has once it has loaded the plugin.

componentize-py could do both at once, but it compiles CPython each time, which is most of a build. So it only
makes the interpreter, and that is kept from one build to the next with its compiled code.
"""
