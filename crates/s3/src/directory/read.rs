//! Reading and listing files. Any of them may be deleted meanwhile, which is no error.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use bucketlog_types::Result;
use bytes::Bytes;

use super::{Root, failed};
use crate::bucket::clamp;
use crate::{Listed, key};

impl Root {
    pub(super) fn get(&self, path: &Path, range: Option<Range<u64>>) -> io::Result<Option<Bytes>> {
        let Some(mut file) = self.if_present(File::open(path))? else {
            return Ok(None);
        };
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Ok(None);
        }
        let range = clamp(range, metadata.len());
        let size = range.end - range.start;
        let mut body = Vec::new();
        body.try_reserve_exact(usize::try_from(size).map_err(io::Error::other)?)?;
        file.seek(SeekFrom::Start(range.start))?;
        if file.take(size).read_to_end(&mut body)? as u64 != size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(Some(body.into()))
    }

    /// Starts in the deepest folder that `prefix` names, and enters only folders that match it.
    pub(super) fn list(&self, prefix: &str) -> Result<Vec<Listed>> {
        let mut folders = match prefix.rsplit_once('/') {
            None => vec![String::new()],
            Some((folder, _)) if key::is_valid(folder) => vec![format!("{folder}/")],
            Some(_) => Vec::new(),
        };
        let mut objects = Vec::new();
        while let Some(folder) = folders.pop() {
            self.list_folder(&folder, prefix, &mut folders, &mut objects)
                .map_err(failed("list", &self.path.join(&folder)))?;
        }
        Ok(objects)
    }

    fn list_folder(
        &self,
        folder: &str,
        prefix: &str,
        folders: &mut Vec<String>,
        objects: &mut Vec<Listed>,
    ) -> io::Result<()> {
        let Some(entries) = self.if_present(fs::read_dir(self.path.join(folder)))? else {
            return Ok(());
        };
        for entry in entries {
            let entry = entry?;
            let Ok(name) = entry.file_name().into_string() else {
                continue;
            };
            let key = format!("{folder}{name}");
            if !key.starts_with(prefix) || !key::is_valid(&name) {
                continue;
            }
            // This follows links, as reading does.
            match self.if_present(fs::metadata(entry.path()))? {
                Some(found) if found.is_dir() => folders.push(key + "/"),
                Some(found) if found.is_file() => objects.push(Listed {
                    key,
                    size: found.len(),
                }),
                _ => {}
            }
        }
        Ok(())
    }
}
