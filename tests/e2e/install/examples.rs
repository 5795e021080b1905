//! The models that an operator is told to enable.

use crate::harness::{interpreter, succeed};

/// The SDK lists the image models, and ends the file with those that are deprecated.
#[test]
fn the_image_model_of_the_examples_is_current_in_openais_sdk() {
    let program = "import importlib.metadata as m; print(m.distribution('openai').locate_file('openai/types/image_model.py'))";
    let path = succeed(interpreter("python").args(["-c", program]));
    let source = std::fs::read_to_string(path.trim()).unwrap();
    let (models, deprecated) = source.split_once("Deprecated values").unwrap();
    for text in [
        include_str!("../../../plugins/image_generation/enable.toml"),
        include_str!("../../../docs/tools.md"),
    ] {
        let named: Vec<_> = text.split('"').filter(|word| word.starts_with("gpt-image")).collect();
        assert!(!named.is_empty());
        for quoted in named.iter().map(|model| format!("\"{model}\"")) {
            assert!(models.contains(&quoted) && !deprecated.contains(&quoted), "{quoted} is not current");
        }
    }
}
