use bucketlog::{ColumnType, StoreName};
use bucketlog_table::Update;
use clap::Args;

use crate::{
    backend::{self, Access},
    failure::{Failure, Outcome},
    settings::Settings,
    terminal::{self, counted, first_few},
};

/// Bring a store's Parquet or Delta Lake table up to date
///
/// Adds the flushed records that the table at ADDRESS/STORE does not have yet. It is
/// safe to repeat, to interrupt, and to run on several machines at once.
#[derive(Args)]
#[command(after_help = "Examples:
  bucketlog table events --to s3://lake/tables --delta
  bucketlog table events --to tables --column user.id=integer --column ts=timestamp")]
pub struct Table {
    /// The store to read
    store: String,
    /// Where tables go: a bucket's address, as for --bucket, or a path. This command writes there, never a server
    #[arg(long, value_name = "ADDRESS")]
    to: String,
    /// Make a new table a Delta Lake table, which engines open by its address. Later updates need no flag
    #[arg(long)]
    delta: bool,
    /// Declare a column, as in user.id=integer. TYPE is integer, double, boolean, string, timestamp,
    /// json (the value stays whole) or omit (it is left out). May be repeated. The table remembers it from its next file on
    #[arg(long = "column", value_name = "PATH=TYPE", value_parser = declaration)]
    columns: Vec<(String, ColumnType)>,
}

fn declaration(text: &str) -> Result<(String, ColumnType), String> {
    // A path may have an equals sign, and a type cannot.
    let (path, kept_as) =
        (text.rsplit_once('=')).ok_or("write PATH=TYPE, as in user.id=integer")?;
    let kept_as = kept_as
        .parse::<ColumnType>()
        .map_err(|refusal| refusal.to_string())?;
    Ok((path.trim().to_owned(), kept_as))
}

impl Table {
    pub async fn run(self, settings: &Settings) -> Outcome {
        let store: StoreName = self.store.parse()?;
        let bucket = bucketlog::bucket::open(&self.to).await;
        let bucket = bucket.map_err(|refusal| Failure::Usage(format!("--to: {refusal}")))?;
        let table = bucketlog_table::Table::new(bucket, store.clone()).delta(self.delta);
        let table = (self.columns.into_iter())
            .fold(table, |table, (path, kept_as)| table.column(path, kept_as));
        let (update, buffered) = backend::with(settings, Access::Read, async |backend| {
            let buffered = backend.reader().info(&store).await?.buffered;
            let update =
                terminal::with_spinner("updating the table", table.update(backend.reader()));
            Ok((update.await?, buffered))
        })
        .await?;
        if update.missed > 0 {
            let missed = counted(update.missed, "record");
            terminal::warn(format_args!(
                "a trim has dropped {missed} that the table did not have"
            ));
        }
        let (records, files) = (
            counted(update.records, "record"),
            counted(update.files, "file"),
        );
        let kind = if update.is_delta {
            "the Delta table "
        } else {
            ""
        };
        terminal::note(format_args!(
            "added {records} in {files} to {kind}{}",
            table.address()
        ));
        tell_of_columns(&update);
        if buffered > 0 {
            terminal::note(format_args!(
                "left out {} in the buffer; `bucketlog flush {store}` persists them",
                counted(buffered, "record")
            ));
        }
        Ok(())
    }
}

fn tell_of_columns(update: &Update) {
    terminal::tell_renamed(&update.renamed);
    let quoted = |fields: &[String]| first_few(fields.iter().map(|field| format!("{field:?}")));
    if !update.left_blank.is_empty() {
        terminal::warn(format_args!(
            "with these --column flags, no new value went into {}; a PATH is spelt as in the records, with dots",
            quoted(&update.left_blank)
        ));
    }
    if let Some(first) = update.whole_doubles.first() {
        let fields = quoted(&update.whole_doubles);
        terminal::note(format_args!(
            "made columns of doubles for {fields}, though their values were whole; for integers, \
             make a new table with --column {:?}",
            format!("{first}=integer")
        ));
    }
    if !update.misfits.is_empty() {
        let mut misfits = Vec::from_iter(&update.misfits);
        misfits.sort_by_key(|(_, values)| std::cmp::Reverse(**values));
        let each = (misfits.iter()).map(|(column, values)| format!("{values} of {column:?}"));
        terminal::warn(format_args!(
            "some values fit no column, and are only in _rest: {}",
            first_few(each)
        ));
    }
    if let Some(object) = (update.misfits.keys()).find_map(|column| column.strip_suffix(".*")) {
        terminal::note(format_args!(
            "{object:?} has too many keys to give each a column; to keep such an object whole, declare it as json"
        ));
    }
    if !update.has_kept_declarations {
        terminal::warn(
            "the table remembers --column only with a new file, so give it again next time",
        );
    }
}
