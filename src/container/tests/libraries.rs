//! The shipped libraries that `scripts/fetch-libraries` unpacks.

use super::*;

#[test]
#[ignore = "reads 2 GB: set KDLINK_LIBRARIES to the folder given to scripts/fetch-libraries"]
fn shipped_libraries_hold_their_known_numbers_of_code_objects() {
    let root =
        PathBuf::from(std::env::var_os("KDLINK_LIBRARIES").expect("KDLINK_LIBRARIES is set"));
    let expected = [
        ("librocrand1", 7),
        ("jax-rocm10-plugin", 108),
        ("cyllama-rocm", 420),
        ("amd-aiter", 2613),
        ("librocsparse0", 777),
    ];
    let found = expected.map(|(package, _)| {
        let mut count = 0;
        for file in walkdir::WalkDir::new(root.join(package)) {
            let file = file.unwrap();
            if !file.file_type().is_file() {
                continue;
            }
            let bytes = std::fs::read(file.path()).unwrap();
            if identify(&bytes).is_some() {
                for line in listing(&bytes) {
                    assert!(
                        line.ends_with("CodeObject"),
                        "{}: {line}",
                        file.path().display()
                    );
                    count += 1;
                }
            }
        }
        (package, count)
    });
    assert_eq!(found, expected);
}
