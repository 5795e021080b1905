//! `toolcell tools` tells how to enable each built-in.

use crate::harness::Site;

#[test]
fn the_lines_that_enable_the_built_ins_work_when_pasted() {
    let site = Site::new("[plugins.clock]\nsource = 'builtin:datetime'\n").env("EXA_API_KEY", "exa-key");
    site.warm_code();
    let listed = site.run(&["tools"]).expect(0).stdout;
    let lines = listed.split_once("toolcell.toml:\n").unwrap().1;
    let [tables, commands] =
        ["\nsource = \"builtin:", "#   toolcell add "].map(|it| lines.matches(it).count());
    assert_eq!((tables, commands), (toolcell_builtins::ALL.len() - 3, 2));
    assert!(!lines.contains("builtin:datetime"));

    site.write("toolcell.toml", site.read("toolcell.toml") + lines);
    site.run(&["check"]).expect(0);
    let listed = site.run(&["tools"]).expect(0).stdout;
    assert!(listed.contains("\nweb_search ") && !listed.contains("source = "), "{listed}");
}
