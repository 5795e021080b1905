use toolcell_sdk::{ErrorKind, config, kv, log, testing};

#[test]
fn a_value_is_kept_until_it_is_deleted() {
    kv::set("b", "two").unwrap();
    kv::set("a", [1]).unwrap();
    assert_eq!(kv::get("b"), Ok(Some(b"two".to_vec())));
    assert_eq!(kv::keys().unwrap(), ["a", "b"]);
    kv::delete("b").unwrap();
    assert_eq!((kv::get("b"), kv::delete("b")), (Ok(None), Ok(())));
}

#[test]
fn a_counter_starts_at_zero_and_reads_as_json() {
    assert_eq!((kv::increment("n", 2), kv::increment("n", 3)), (Ok(2), Ok(5)));
    assert!(kv::increment("n", u64::MAX).is_err());
    assert_eq!(kv::get_json("n"), Ok(Some(5)));
}

#[test]
fn a_value_of_the_wrong_shape_is_an_error_and_not_absent() {
    kv::set_json("name", "Ada").unwrap();
    assert!(kv::increment("name", 1).is_err());
    assert!(kv::get_json::<u8>("name").unwrap_err().message().contains("\"name\""));
    assert_eq!(kv::get_json::<u8>("other"), Ok(None));
}

#[test]
fn storage_can_be_denied() {
    testing::deny_kv();
    assert_eq!(kv::get("a").unwrap_err().kind(), ErrorKind::Denied);
}

#[test]
fn a_setting_is_seen_only_on_its_own_thread() {
    testing::set_config("units", "metric");
    assert_eq!(config::get("units").as_deref(), Some("metric"));
    assert_eq!(std::thread::spawn(|| config::get("units")).join().unwrap(), None);
}

#[test]
fn log_lines_are_taken_once_with_their_levels() {
    log::debug(1);
    log::info("two");
    log::warn(format_args!("{}", 3));
    log::error('4');
    assert_eq!(testing::take_logs(), ["debug: 1", "info: two", "warn: 3", "error: 4"]);
    assert!(testing::take_logs().is_empty());
}
