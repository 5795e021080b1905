;; Loads the plugin, and writes the memory that results to /0/memory. Only the build runs this: no component keeps it.
(module
  (import "main" "memory" (memory 0))
  (import "libc" "malloc" (func $malloc (param i32) (result i32)))
  (import "libc" "fopen" (func $fopen (param i32 i32) (result i32)))
  (import "libc" "fwrite" (func $fwrite (param i32 i32 i32 i32) (result i32)))
  (import "libc" "fclose" (func $fclose (param i32) (result i32)))
  (import "libc" "__wasilibc_reset_preopens" (func $forget_files))
  (import "python" "PyGILState_Ensure" (func $lock (result i32)))
  (import "python" "PyGILState_Release" (func $unlock (param i32)))
  (import "python" "PyRun_SimpleString" (func $run (param i32) (result i32)))

  (data $strings
    "/0/memory\00" ;; At 0.
    "w\00" ;; At 10.
    ;; At 12, and ending at 78. Python remembers these folders as they were when the interpreter was made.
    "import sys; sys.path_importer_cache.clear(); import toolcell_load\00")

  (func $require (param $holds i32)
    (if (i32.eqz (local.get $holds)) (then unreachable)))

  (func $start (local $strings i32) (local $state i32) (local $size i32) (local $file i32)
    (memory.init $strings (local.tee $strings (call $malloc (i32.const 78))) (i32.const 0) (i32.const 78))
    (local.set $state (call $lock))
    (call $require (i32.eqz (call $run (i32.add (local.get $strings) (i32.const 12)))))
    (call $unlock (local.get $state))
    ;; The build's open files and folders mean nothing in a call.
    (call $forget_files)

    ;; Writing a file changes libc's state, so the memory is first copied into new pages above it.
    (local.set $size (i32.mul (memory.size) (i32.const 65536)))
    (call $require (i32.ne (memory.grow (memory.size)) (i32.const -1)))
    (memory.copy (local.get $size) (i32.const 0) (local.get $size))

    (local.set $file (call $fopen (local.get $strings) (i32.add (local.get $strings) (i32.const 10))))
    (call $require (local.get $file))
    (call $require (call $fwrite (local.get $size) (local.get $size) (i32.const 1) (local.get $file)))
    (call $require (i32.eqz (call $fclose (local.get $file)))))
  (start $start))
