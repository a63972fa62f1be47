use std::fs::{self, File};
use std::path::Path;

use bucketlog_s3::{Bucket, DirectoryBucket, Put, contract};
use bucketlog_types::ErrorKind;
use tempfile::tempdir;

fn names_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[tokio::test]
async fn keeps_the_contract_and_leaves_no_file_or_folder_behind() {
    let dir = tempdir().unwrap();
    let root = dir.path().join("objects");
    contract::check(&DirectoryBucket::new(&root)).await.unwrap();
    assert_eq!(names_in(dir.path()), ["objects"]);
    assert_eq!(names_in(&root), [""; 0]);
}

#[tokio::test]
async fn nothing_is_created_until_the_first_put() {
    let dir = tempdir().unwrap();
    let bucket = DirectoryBucket::new(dir.path().join("x/y"));
    assert_eq!(bucket.get("a/1", None).await.unwrap(), None);
    assert_eq!(bucket.list_all("").await.unwrap(), []);
    bucket.delete(&["a/1".to_owned()]).await.unwrap();
    assert_eq!(names_in(dir.path()), [""; 0]);

    bucket.put_new("a/1", "body".into()).await.unwrap();
    assert_eq!(fs::read(dir.path().join("x/y/a/1")).unwrap(), b"body");
}

#[test]
fn every_spelling_of_a_path_has_one_address() {
    let expected = std::env::current_dir().unwrap().join("objects");
    for path in ["objects", "./objects/", "objects//.", "x/../objects"] {
        let address = DirectoryBucket::new(path).address();
        assert_eq!(address, expected.to_str().unwrap(), "{path}");
    }
}

#[tokio::test]
async fn an_absolute_key_does_not_leave_the_bucket() {
    let dir = tempdir().unwrap();
    let bucket = DirectoryBucket::new(dir.path().join("objects"));
    let outside = dir.path().join("outside");
    let put = bucket.put_new(outside.to_str().unwrap(), "x".into()).await;
    assert_eq!(put.unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(names_in(dir.path()), [""; 0]);
}

#[tokio::test]
async fn drafts_are_never_listed_and_only_abandoned_ones_are_removed() {
    let dir = tempdir().unwrap();
    fs::write(dir.path().join(".bucketlog-draft-crashed"), "half").unwrap();
    fs::write(dir.path().join(".someone-elses"), "kept").unwrap();
    let in_use = File::create(dir.path().join(".bucketlog-draft-live")).unwrap();
    in_use.lock().unwrap();

    let bucket = DirectoryBucket::new(dir.path());
    assert_eq!(bucket.list_all("").await.unwrap(), []);
    bucket.put_new("a/1", "x".into()).await.unwrap();
    let expected = [".bucketlog-draft-live", ".someone-elses", "a"];
    assert_eq!(names_in(dir.path()), expected);
}

#[tokio::test]
async fn a_file_in_place_of_the_directory_is_not_an_empty_bucket() {
    let dir = tempdir().unwrap();
    let file = dir.path().join("file");
    fs::write(&file, "").unwrap();
    let bucket = DirectoryBucket::new(&file);
    for error in [
        bucket.get("a/1", None).await.unwrap_err(),
        bucket.list_all("").await.unwrap_err(),
        bucket.put_new("a/1", "x".into()).await.unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::Setup, "{error}");
        assert!(error.to_string().contains(file.to_str().unwrap()));
    }
}

#[tokio::test]
async fn a_directory_that_vanishes_is_not_started_again() {
    let dir = tempdir().unwrap();
    let root = dir.path().join("objects");
    let bucket = DirectoryBucket::new(&root);
    bucket.put_new("a/1", "x".into()).await.unwrap();
    fs::remove_dir_all(&root).unwrap();
    bucket.put_new("a/2", "x".into()).await.unwrap_err();
    assert!(!root.exists());
}

#[cfg(unix)]
#[tokio::test]
async fn a_listing_does_not_enter_folders_outside_its_prefix() {
    let dir = tempdir().unwrap();
    let bucket = DirectoryBucket::new(dir.path());
    bucket.put_new("a/1", "x".into()).await.unwrap();
    // A link to itself fails whoever looks at it.
    fs::create_dir(dir.path().join("b")).unwrap();
    std::os::unix::fs::symlink("loop", dir.path().join("b/loop")).unwrap();
    assert_eq!(bucket.list_all("a").await.unwrap().len(), 1);
    bucket.list_all("").await.unwrap_err();
}

#[cfg(unix)]
#[tokio::test]
async fn an_object_has_the_permissions_of_any_new_file() {
    let dir = tempdir().unwrap();
    let bucket = DirectoryBucket::new(dir.path());
    bucket.put_new("object", "x".into()).await.unwrap();
    fs::write(dir.path().join("plain"), "x").unwrap();
    let permissions = |name| fs::metadata(dir.path().join(name)).unwrap().permissions();
    assert_eq!(permissions("object"), permissions("plain"));
}

#[tokio::test]
async fn puts_survive_others_removing_emptied_folders_and_drafts() {
    let dir = tempdir().unwrap();
    let churn = async |key: &str| {
        for _ in 0..50 {
            // A new handle looks for abandoned drafts again.
            let bucket = DirectoryBucket::new(dir.path());
            assert_eq!(bucket.put_new(key, "x".into()).await, Ok(Put::Created));
            assert_eq!(bucket.get(key, None).await, Ok(Some("x".into())));
            bucket.list_all("").await.unwrap();
            bucket.delete(&[key.to_owned()]).await.unwrap();
        }
    };
    tokio::join!(churn("a/b/1"), churn("a/b/2"), churn("a/c/1"));
    assert_eq!(names_in(dir.path()), [""; 0]);
}
