//! The embedded store on a real directory, with its parts moved, lost and mixed up.

use std::{fs, ops::Range, path::Path};

use bucketlog::{
    Embedded, Error, ErrorKind, OnLoss, Options, ReadOptions, Records, SequentialStore,
};

use crate::rig::{key, lines};

async fn push_and_flush(embedded: Embedded, numbers: Range<u64>) -> Result<u64, Error> {
    let store = embedded.open(Options::default()).await?;
    let pushed = async {
        let offset = store
            .push("a", Records::parse(lines(numbers))?)
            .await?
            .offset
            .get();
        store.flush("a").await.map(|()| offset)
    };
    let outcome = pushed.await;
    store.close().await.and(outcome)
}

async fn read(dir: &Path) -> String {
    let store = SequentialStore::open(dir).await.unwrap();
    let lines = store
        .get_stream("a", ReadOptions::default())
        .await
        .unwrap()
        .read_to_end()
        .await
        .unwrap();
    store.close().await.unwrap();
    String::from_utf8(lines).unwrap()
}

/// Replaces the folder `to` with a copy of the flat folder `from`.
fn copy_folder(from: &Path, to: &Path) {
    fs::remove_dir_all(to).ok();
    fs::create_dir_all(to).unwrap();
    for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

/// A directory with two objects, and beside it a copy of its logs from when it had one.
async fn with_older_copy() -> (tempfile::TempDir, std::path::PathBuf, std::path::PathBuf) {
    let root = tempfile::tempdir().unwrap();
    let (dir, older) = (root.path().join("dir"), root.path().join("older"));
    push_and_flush(Embedded::new(&dir), 0..10).await.unwrap();
    for part in ["buffer", "reporting"] {
        copy_folder(&dir.join(part), &older.join(part));
    }
    push_and_flush(Embedded::new(&dir), 10..20).await.unwrap();
    (root, dir, older)
}

#[tokio::test]
async fn reporting_that_is_missing_or_older_is_rebuilt() {
    let (_root, dir, older) = with_older_copy().await;
    copy_folder(&older.join("reporting"), &dir.join("reporting"));
    assert_eq!(push_and_flush(Embedded::new(&dir), 20..30).await, Ok(20));
    fs::remove_dir_all(dir.join("reporting")).unwrap();
    assert_eq!(push_and_flush(Embedded::new(&dir), 30..40).await, Ok(30));
    assert_eq!(read(&dir).await, lines(0..40));
}

#[tokio::test]
async fn reporting_is_not_rebuilt_from_a_bucket_that_is_not_there() {
    let (root, dir, _) = with_older_copy().await;
    fs::remove_dir_all(dir.join("reporting")).unwrap();
    fs::rename(dir.join("objects"), root.path().join("unmounted")).unwrap();
    assert_eq!(
        SequentialStore::open(&dir).await.err().unwrap().kind(),
        ErrorKind::Setup
    );
    fs::rename(root.path().join("unmounted"), dir.join("objects")).unwrap();
    assert_eq!(read(&dir).await, lines(0..20));
}

#[tokio::test]
async fn a_buffer_that_is_older_missing_or_anothers_is_refused() {
    let ((_root, dir, older), (_other_root, other, _)) =
        (with_older_copy().await, with_older_copy().await);
    for replacement in [Some(older), Some(other), None] {
        match replacement {
            Some(source) => copy_folder(&source.join("buffer"), &dir.join("buffer")),
            None => fs::remove_dir_all(dir.join("buffer")).unwrap(),
        }
        assert_eq!(
            SequentialStore::open(&dir).await.err().unwrap().kind(),
            ErrorKind::Setup
        );
    }
}

#[tokio::test]
async fn an_older_copy_of_the_whole_directory_puts_nothing_into_the_bucket() {
    let (_root, dir, older) = with_older_copy().await;
    for part in ["buffer", "reporting"] {
        copy_folder(&older.join(part), &dir.join(part));
    }
    let error = push_and_flush(Embedded::new(&dir), 50..55)
        .await
        .unwrap_err();
    assert!(error.to_string().contains(&key("a", 1, 10..20)), "{error}");
    assert_eq!(fs::read_dir(dir.join("objects/a")).unwrap().count(), 2);
}

#[tokio::test]
async fn a_directory_that_has_only_its_objects_left_is_refused_until_it_is_recovered() {
    let (_root, dir, _) = with_older_copy().await;
    for part in ["buffer", "reporting"] {
        fs::remove_dir_all(dir.join(part)).unwrap();
    }
    assert!(
        push_and_flush(Embedded::new(&dir), 0..1)
            .await
            .unwrap_err()
            .to_string()
            .contains("recover")
    );
    Embedded::new(&dir)
        .recover(Options::default(), OnLoss::Refuse)
        .await
        .unwrap()
        .0
        .close()
        .await
        .unwrap();
    assert_eq!(read(&dir).await, lines(0..20));
    assert_eq!(
        Embedded::new(&dir)
            .recover(Options::default(), OnLoss::Refuse)
            .await
            .err()
            .unwrap()
            .kind(),
        ErrorKind::Setup
    );
}

#[tokio::test]
async fn a_directory_remembers_its_bucket_and_refuses_another() {
    let root = tempfile::tempdir().unwrap();
    let [dir, bucket, other] =
        ["dir", "bucket", "other"].map(|name| root.path().join(name).to_str().unwrap().to_owned());
    push_and_flush(Embedded::new(&dir).bucket(&bucket), 0..10)
        .await
        .unwrap();
    push_and_flush(Embedded::new(&dir), 10..20).await.unwrap();
    assert!(Path::new(&bucket).join(key("a", 1, 10..20)).exists());
    let error = push_and_flush(Embedded::new(&dir).bucket(&other), 20..30)
        .await
        .unwrap_err();
    assert!(error.to_string().contains(&bucket), "{error}");
}

#[tokio::test]
async fn a_directory_with_its_own_objects_can_be_moved() {
    let (root, dir, _) = with_older_copy().await;
    let moved = root.path().join("moved");
    fs::rename(dir, &moved).unwrap();
    assert_eq!(push_and_flush(Embedded::new(&moved), 20..30).await, Ok(20));
    assert_eq!(read(&moved).await, lines(0..30));
}

#[tokio::test]
async fn a_directory_in_use_is_refused_and_one_that_is_not_there_is_not_made_for_a_reader() {
    let root = tempfile::tempdir().unwrap();
    let dir = root.path().join("dir");
    assert!(
        Embedded::new(&dir)
            .open_existing(Options::default())
            .await
            .unwrap()
            .is_none()
    );
    assert!(!dir.exists());
    let holder = SequentialStore::open(&dir).await.unwrap();
    assert_eq!(
        SequentialStore::open(&dir).await.err().unwrap().kind(),
        ErrorKind::Setup
    );
    holder.close().await.unwrap();
    holder.close().await.unwrap();
    assert!(
        Embedded::new(&dir)
            .open_existing(Options::default())
            .await
            .unwrap()
            .is_some()
    );
}

#[tokio::test]
async fn an_older_copy_can_neither_delete_nor_trim_nor_fill_in_what_was_trimmed() {
    for real_one_trims in [false, true] {
        let (_root, dir, older) = with_older_copy().await;
        let real = SequentialStore::open(&dir).await.unwrap();
        real.trim("a", if real_one_trims { 20 } else { 0 })
            .await
            .unwrap();
        real.close().await.unwrap();

        let copy = Embedded::new(&older);
        fs::rename(dir.join("objects"), older.join("objects")).unwrap();
        assert_eq!(
            push_and_flush(copy.clone(), 50..55)
                .await
                .unwrap_err()
                .kind(),
            ErrorKind::Setup
        );
        let copy = copy.open(Options::default()).await.unwrap();
        assert_eq!(
            copy.trim("a", 10).await.unwrap_err().kind(),
            ErrorKind::Setup
        );
        assert_eq!(copy.delete("a").await.unwrap_err().kind(), ErrorKind::Setup);
        copy.close().await.unwrap();

        fs::rename(older.join("objects"), dir.join("objects")).unwrap();
        let real = SequentialStore::open(&dir).await.unwrap();
        assert_eq!(real.verify(None).await.unwrap().findings, []);
    }
}

#[tokio::test]
async fn a_new_directory_does_not_deny_the_stores_of_anothers_bucket() {
    let (root, dir, _) = with_older_copy().await;
    let new = Embedded::new(root.path().join("new")).bucket(dir.join("objects").to_str().unwrap());
    for _before_and_after_it_exists in 0..2 {
        let refusal = new
            .clone()
            .open_existing(Options::default())
            .await
            .err()
            .unwrap();
        assert!(refusal.to_string().contains("recover"), "{refusal}");
        push_and_flush(new.clone(), 0..1).await.unwrap_err();
    }
}

#[tokio::test]
async fn a_bucket_among_the_directorys_own_state_is_refused() {
    let root = tempfile::tempdir().unwrap();
    for inside in ["", "locks", "buffer/x"] {
        let embedded =
            Embedded::new(root.path()).bucket(root.path().join(inside).to_str().unwrap());
        assert_eq!(
            push_and_flush(embedded, 0..1).await.unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
    }
}
