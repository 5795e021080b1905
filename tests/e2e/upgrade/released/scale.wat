;; The lock file and the approvals hold the digest of this component, so it must not change.
(component
  (core module
    (func (export "double") (param f64) (result f64) (f64.mul (local.get 0) (f64.const 2)))
    (func (export "half") (param f64) (result f64) (f64.div (local.get 0) (f64.const 2))))
  (core instance (instantiate 0))
  (func (export "double") (param "value" f64) (result f64) (canon lift (core func 0 "double")))
  (func (export "half") (param "value" f64) (result f64) (canon lift (core func 0 "half"))))
