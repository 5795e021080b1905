//! Guests that misbehave, and plugins that cannot be loaded.
