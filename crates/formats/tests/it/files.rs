use std::{fs, io::Write};

use bucketlog_formats::{Compression, InputFile, OutputFile, ReadOptions};
use bucketlog_types::ErrorKind;

use crate::support::{assert_says, drain, text};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

fn snappy(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = snap::write::FrameEncoder::new(Vec::new());
    encoder.write_all(bytes).unwrap();
    encoder.into_inner().unwrap()
}

fn xz(bytes: &[u8]) -> Vec<u8> {
    let options = lzma_rust2::XzOptions::with_preset(0);
    let mut encoder = lzma_rust2::XzWriter::new(Vec::new(), options).unwrap();
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn bzip2(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

type Pack = fn(&[u8]) -> Vec<u8>;

const PACKINGS: [(&str, Pack); 5] = [
    ("a.GZ", gzip),
    ("a.zst", zstd),
    ("a.sz", snappy),
    ("a.xz", xz),
    ("a.bz2", bzip2),
];

#[test]
fn a_misnamed_file_is_refused_by_the_compression_that_reads_it() {
    let (dir, strict) = (tempfile::tempdir().unwrap(), ReadOptions::new());
    let path = dir.path().join("delivery");
    for (name, pack) in PACKINGS {
        let compression = Compression::of_path(name);
        assert_eq!(compression.to_string().parse(), Ok(compression));
        fs::write(&path, pack(b"{\"a\":1}\n")).unwrap();
        let file = || InputFile::open(&path).unwrap();
        for (keeps, lines) in [(false, false), (true, false), (false, true), (true, true)] {
            let options = strict.clone().keep_invalid(keeps).text_lines(lines);
            let refusal = file().check(&options).unwrap_err();
            assert_says(&refusal, &format!("--compression {compression}"));
        }
        let records = file().compression(compression).read(&strict).unwrap();
        assert_eq!(drain(records).lines, "{\"a\":1}\n");
    }

    let path = dir.path().join("plain.gz");
    fs::write(&path, "{}\n".repeat(9)).unwrap();
    let file = || InputFile::open(&path).unwrap();
    assert_says(&file().check(&strict).unwrap_err(), "--compression");
    let plain = file().compression(Compression::None).check(&strict);
    assert_eq!(plain.unwrap().unwrap().records, 9);
}

#[test]
fn every_member_of_a_compressed_file_is_read_and_a_cut_one_is_refused() {
    let (dir, options) = (tempfile::tempdir().unwrap(), ReadOptions::new());
    for (name, pack) in PACKINGS {
        let path = dir.path().join(name);
        let bytes = [pack(b"{\"a\":1}\n{\"a\""), pack(b":2}\n")].concat();
        fs::write(&path, &bytes).unwrap();
        let mut file = InputFile::open(&path).unwrap();
        let (progress, size) = (file.progress(), file.size());
        assert_eq!(file.check(&options).unwrap().unwrap().records, 2);
        assert_eq!(
            drain(file.read(&options).unwrap()).lines,
            "{\"a\":1}\n{\"a\":2}\n"
        );
        assert_eq!(
            [size, Some(progress.bytes())],
            [Some(bytes.len() as u64); 2]
        );

        let first = pack(b"{\"a\":1}\n");
        let with_rest = [&first[..], b"and something that is not a member"].concat();
        for bad in [
            &bytes[..bytes.len() - 1],
            &bytes[..first.len() - 3],
            &with_rest,
        ] {
            fs::write(&path, bad).unwrap();
            let error = InputFile::open(&path).unwrap().check(&options).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert_says(&error, &format!("{name}: cannot decompress"));
        }
    }
}

#[test]
fn a_file_gives_whole_pieces_of_what_was_checked() {
    let mut log = tempfile::NamedTempFile::new().unwrap();
    log.write_all("{\"a\":123}\n".repeat(100_000).as_bytes())
        .unwrap();
    let options = ReadOptions::new().piece_bytes(600_000);
    let mut file = InputFile::open(&log).unwrap();
    file.check(&options).unwrap();
    log.write_all(b"{\"half").unwrap();
    let counts = file
        .read(&options)
        .unwrap()
        .map(|piece| piece.unwrap().count());
    assert_eq!(counts.collect::<Vec<_>>(), [60_000, 40_000]);

    let error = InputFile::open(&log).unwrap().check(&options).unwrap_err();
    assert_says(
        &error,
        &format!("{}: line 100001, column 1", log.path().display()),
    );
}

#[test]
fn the_check_of_a_large_file_gives_what_reading_it_does_wherever_it_is_cut() {
    let record = format!("{{\"a\":\"{}\"}}", "x".repeat(300));
    let lines = format!("{record}\n").repeat(4000);
    let items = format!("{record},\n").repeat(8000);
    let inputs = [
        format!("\u{feff}{lines}{lines}{record}"),
        format!("[\n{items}{record}]"),
        format!("[\n{items}{record}\n{items}{record}]"),
        format!("[\n{items}{record}]\n{items}{record}]"),
        format!("[\n{items}{record}]\n{lines}"),
        format!("[\n{items}{items}"),
        format!("{{\"all\":[\n{items}1]}}"),
        format!("{lines}[\n{lines}"),
        format!("{{\"bad\"\n{lines}{lines}"),
        format!("{lines}{lines}{{\"bad\"}}\n{record}"),
    ];
    let plain = ReadOptions::new().piece_bytes(500_000);
    let choices = [
        plain.clone().skip_records(5000),
        plain.clone().skip_invalid(true),
        plain.text_lines(true),
    ];
    let saved = tempfile::NamedTempFile::new().unwrap();
    for input in inputs {
        fs::write(&saved, input).unwrap();
        for options in &choices {
            let open = || InputFile::open(&saved).unwrap();
            let mut reader = open().read(options).unwrap();
            let read = reader.try_for_each(|piece| piece.map(drop));
            assert_eq!(
                open().check(options),
                read.map(|()| Some(reader.tally().clone()))
            );
        }
    }
}

const SMALL_PIECE_BYTES: usize = 256 << 10;

/// Four pieces and a bit, each with a field of its own.
fn numbered_lines() -> String {
    let line = |n| format!("{{\"f{}\":{n},\"a\":\"{}\"}}\n", n / 200, "x".repeat(1000));
    (0..1100).map(line).collect()
}

/// Reads a file that held `checked` at its check and holds `then` now, and holds the outcome against
/// a read of `then` that no check came before.
fn assert_the_check_makes_no_difference(
    name: &str,
    [checked, then]: [&[u8]; 2],
    options: &ReadOptions,
) {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join(name);
    fs::write(&path, checked).unwrap();
    let mut file = InputFile::open(&path).unwrap();
    let for_check = ReadOptions::new().piece_bytes(SMALL_PIECE_BYTES);
    file.check(&for_check.skip_invalid(true)).unwrap();
    fs::write(&path, then).unwrap();
    let [found, expected] = [file, InputFile::open(&path).unwrap()].map(|file| {
        let mut reader = file.read(options).unwrap();
        (Vec::from_iter(&mut reader), reader.tally().clone())
    });
    assert!(found == expected, "{:?}, not {:?}", found.1, expected.1);
}

#[test]
fn a_checked_file_gives_the_pieces_that_an_unchecked_one_does() {
    let lines = numbered_lines();
    let plain = ReadOptions::new().piece_bytes(SMALL_PIECE_BYTES);
    let (first, rest) =
        lines.split_at(SMALL_PIECE_BYTES + lines[SMALL_PIECE_BYTES..].find('{').unwrap());
    let in_first = first.lines().count() as u64;
    for input in [
        lines.clone().into_bytes(),
        lines.trim_end().into(),
        lines.replace('\n', "\r\n").into(),
        format!("\u{feff}{lines}").into(),
        format!("{first}\n{rest}").into(),
        [first.as_bytes(), b"\xff\xfe\n", rest.as_bytes()].concat(),
    ] {
        for options in [
            plain.clone(),
            plain.clone().skip_invalid(true),
            plain.clone().skip_records(in_first),
            plain.clone().skip_records(in_first + 1),
            plain.clone().text_lines(true),
            plain.clone().piece_bytes(100_000),
        ] {
            assert_the_check_makes_no_difference("a", [&input, &input], &options);
        }
    }
}

/// The records and the error that a read gives, wherever it cuts its pieces.
fn joined(file: InputFile, options: &ReadOptions) -> (String, Option<bucketlog_types::Error>) {
    let mut all = String::new();
    let add = |piece: Result<_, _>| piece.map(|piece| all += text(&piece));
    let failure = file.read(options).unwrap().try_for_each(add).err();
    (all, failure)
}

#[test]
fn a_checked_array_or_crlf_file_reads_as_an_unchecked_one_even_if_it_changes() {
    let (lines, saved) = (numbered_lines(), tempfile::NamedTempFile::new().unwrap());
    let items = lines.trim_end().replace('\n', ",\n");
    let options = ReadOptions::new().piece_bytes(SMALL_PIECE_BYTES);
    for input in [
        format!("\u{feff}{}", lines.replace('\n', "\r\n")),
        lines.replace('\n', " \n\n"),
        format!("[\n{items}\n]\n"),
        format!("\u{feff}[{}]", items.replace('\n', "\r\n")),
    ] {
        for spoiled in [None, Some(100), Some(600_000), Some(input.len() - 10)] {
            fs::write(&saved, &input).unwrap();
            let mut checked = InputFile::open(&saved).unwrap();
            assert_eq!(checked.check(&options).unwrap().unwrap().records, 1100);
            let mut changed = input.clone().into_bytes();
            spoiled.inspect(|at| changed[*at] = 1);
            fs::write(&saved, changed).unwrap();

            let found = joined(checked, &options);
            assert!(found == joined(InputFile::open(&saved).unwrap(), &options));
            assert_eq!(found.0 == lines, spoiled.is_none());
            assert_eq!(found.1.is_some(), spoiled.is_some());
        }
    }
}

#[test]
fn a_piece_that_is_still_held_stays_as_it_is_while_later_ones_are_read() {
    let (saved, lines) = (
        tempfile::NamedTempFile::new().unwrap(),
        numbered_lines().repeat(3),
    );
    fs::write(&saved, &lines).unwrap();
    let options = ReadOptions::new().piece_bytes(SMALL_PIECE_BYTES);
    let mut file = InputFile::open(&saved).unwrap();
    file.check(&options).unwrap();
    let mut reader = file.read(&options).unwrap();
    let held = [(); 2].map(|()| reader.next().unwrap().unwrap());
    let later = String::from_iter(reader.map(|piece| text(&piece.unwrap()).to_owned()));
    assert!([text(&held[0]), text(&held[1]), &later].concat() == lines);
}

#[test]
fn a_file_that_changes_after_its_check_is_checked_again_from_there() {
    let lines = numbered_lines().into_bytes();
    let options = ReadOptions::new().piece_bytes(SMALL_PIECE_BYTES);
    for at in [0, 100, 600_000, lines.len() - 2] {
        // The first spoils any record, and the second leaves most good.
        for byte in [b'\x01', b'y'] {
            let mut changed = lines.clone();
            changed[at] = byte;
            assert_the_check_makes_no_difference("a", [&lines, &changed], &options);
        }
        assert_the_check_makes_no_difference("a", [&lines, &lines[..at]], &options);
    }
    let packed = gzip(&lines);
    for kept in [packed.len(), packed.len() - 1, packed.len() / 2] {
        assert_the_check_makes_no_difference("a.gz", [&packed, &packed[..kept]], &options);
    }
}

#[test]
fn a_missing_file_or_a_directory_is_the_callers_mistake() {
    let dir = tempfile::tempdir().unwrap();
    for path in [dir.path().join("missing"), dir.path().to_owned()] {
        assert_eq!(
            InputFile::open(path).unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
    }
}

#[test]
#[cfg(unix)]
fn a_check_leaves_a_pipe_unread() {
    let (pipe, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"{}\n").unwrap();
    drop(writer);
    let mut file = InputFile::from_file(std::os::fd::OwnedFd::from(pipe).into(), "-").unwrap();
    assert_eq!(
        (file.size(), file.check(&ReadOptions::new())),
        (None, Ok(None))
    );
    assert_eq!(drain(file.read(&ReadOptions::new()).unwrap()).lines, "{}\n");
}

#[test]
fn an_output_file_changes_only_when_it_is_committed() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("out.csv");
    let files = || fs::read_dir(&dir).unwrap().count();
    OutputFile::create(&path)
        .unwrap()
        .write_all(b"half")
        .unwrap();
    assert_eq!(files(), 0);

    fs::write(&path, "old").unwrap();
    let mut out = OutputFile::create(&path).unwrap();
    out.write_all(b"new").unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), "old");
    out.commit().unwrap();
    assert_eq!((&*fs::read_to_string(&path).unwrap(), files()), ("new", 1));
}

#[test]
#[cfg(unix)]
fn an_output_file_keeps_a_link_and_its_targets_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let dir = tempfile::tempdir().unwrap();
    let (target, link) = (dir.path().join("target"), dir.path().join("link"));
    fs::write(&target, "old").unwrap();
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&target, &link).unwrap();
    OutputFile::create(&link).unwrap().commit().unwrap();
    let found = fs::metadata(&target).unwrap();
    assert_eq!(
        (found.len(), found.permissions().mode() & 0o777),
        (0, 0o640)
    );
    assert!(link.is_symlink());
}

#[test]
#[cfg(unix)]
fn a_released_file_gives_what_was_checked_unless_another_took_its_name() {
    let (dir, options) = (tempfile::tempdir().unwrap(), ReadOptions::new());
    let path = dir.path().join("log");
    fs::write(&path, "{}\n").unwrap();
    let [grown, rotated] = [(); 2].map(|()| {
        let mut file = InputFile::open(&path).unwrap();
        file.release();
        file.check(&options).unwrap();
        file
    });
    fs::write(&path, "{}\n{\"half").unwrap();
    let found = drain(grown.read(&options).unwrap());
    assert_eq!((&*found.lines, found.error), ("{}\n", None));

    fs::rename(&path, dir.path().join("log.1")).unwrap();
    fs::write(&path, "{}\n").unwrap();
    assert_says(&rotated.read(&options).err().unwrap(), "another file");
}
