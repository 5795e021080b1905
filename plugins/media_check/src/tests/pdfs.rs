use lopdf::{Document, EncryptionState, EncryptionVersion, Object, Permissions, Stream, dictionary};

use super::{Measures, Refusal, position, verdict};

fn document(page_count: u32) -> Document {
    let mut document = Document::with_version("1.5");
    let tree = document.new_object_id();
    let contents = document.add_object(Stream::new(dictionary! {}, b"0 0 9 9 re f".to_vec()));
    let page = dictionary! { "Type" => "Page", "Parent" => tree, "Contents" => contents };
    let pages: Vec<Object> = (0..page_count).map(|_| document.add_object(page.clone()).into()).collect();
    document.set_object(tree, dictionary! { "Type" => "Pages", "Kids" => pages, "Count" => page_count });
    let catalog = document.add_object(dictionary! { "Type" => "Catalog", "Pages" => tree });
    document.trailer.set("Root", catalog);
    document.trailer.set("ID", vec![Object::string_literal("id"); 2]);
    document
}

fn saved(mut document: Document) -> Vec<u8> {
    let mut bytes = Vec::new();
    document.save_to(&mut bytes).unwrap();
    bytes
}

pub(super) fn pdf(page_count: u32) -> Vec<u8> {
    saved(document(page_count))
}

fn check(bytes: &[u8]) -> Result<Measures, Refusal> {
    verdict("application/pdf", bytes)
}

#[test]
fn a_pdf_has_1_to_100_pages() {
    assert_eq!(check(&pdf(0)), Err(Refusal::NoPages));
    assert_eq!(check(&pdf(1)), Ok(Measures { width: 0, height: 0, pages: 1 }));
    assert_eq!(check(&pdf(100)), Ok(Measures { width: 0, height: 0, pages: 100 }));
    assert_eq!(check(&pdf(101)), Err(Refusal::TooManyPages));
}

#[test]
fn a_pdf_cut_anywhere_is_refused() {
    let bytes = pdf(2);
    for length in 5..bytes.trim_ascii_end().len() {
        assert_eq!(check(&bytes[..length]), Err(Refusal::Damaged), "{length} of {}", bytes.len());
    }
}

#[test]
fn a_pdf_that_lost_bytes_in_the_middle_is_refused() {
    let mut bytes = pdf(20);
    let start = position(&bytes, b"5 0 obj");
    bytes.drain(start..start + 400);
    assert_eq!(check(&bytes), Err(Refusal::Damaged));
}

#[test]
fn a_pdf_that_lacks_any_of_its_objects_is_refused() {
    let whole = document(2);
    for id in whole.objects.keys() {
        let mut document = whole.clone();
        document.objects.remove(id);
        assert_eq!(check(&saved(document)), Err(Refusal::Damaged), "{id:?}");
    }
}

#[test]
fn an_encrypted_pdf_is_refused_even_if_it_opens_without_a_password() {
    for user_password in ["secret", ""] {
        let mut document = document(1);
        let version = EncryptionVersion::V2 {
            document: &document,
            owner_password: "owner",
            user_password,
            key_length: 128,
            permissions: Permissions::all(),
        };
        document.encrypt(&EncryptionState::try_from(version).unwrap()).unwrap();
        assert_eq!(check(&saved(document)), Err(Refusal::Encrypted), "{user_password:?}");
    }
}
