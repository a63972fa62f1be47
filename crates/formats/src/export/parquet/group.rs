//! The values of one row group, by column. A missing value takes no room, so that a wide table
//! of sparse records costs what its records do.

/// What a value takes besides its own bytes.
pub(super) const SLOT_BYTES: usize = size_of::<Slot>();

#[derive(Debug, Default)]
pub(super) struct Group {
    columns: Vec<Column>,
    rows: u32,
    bytes: usize,
}

#[derive(Debug, Default)]
pub(super) struct Column {
    pub slots: Vec<Slot>,
    /// The values one after another, as `Kind::encode` makes them.
    pub data: Vec<u8>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Slot {
    pub row: u32,
    pub bytes: u32,
}

impl Group {
    /// Gives the row in the making its value in `column`.
    pub fn put(&mut self, column: usize, value: &[u8]) {
        if self.columns.len() <= column {
            self.columns.resize_with(column + 1, Column::default);
        }
        let (column, row) = (&mut self.columns[column], self.rows);
        let bytes = value.len() as u32;
        column.slots.push(Slot { row, bytes });
        column.data.extend_from_slice(value);
        self.bytes += SLOT_BYTES + value.len();
    }

    /// Whether the row in the making has a value in `column`.
    pub fn is_taken(&self, column: usize) -> bool {
        let last = (self.columns.get(column)).and_then(|column| column.slots.last());
        last.is_some_and(|slot| slot.row == self.rows)
    }

    pub fn end_row(&mut self) {
        self.rows += 1;
    }

    /// Turns the integers of `column` into doubles.
    pub fn widen(&mut self, column: usize) {
        let Some(column) = self.columns.get_mut(column) else {
            return;
        };
        for value in column.data.as_chunks_mut().0 {
            *value = (i64::from_le_bytes(*value) as f64).to_le_bytes();
        }
    }

    pub fn rows(&self) -> u32 {
        self.rows
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Its columns in order, and then empty ones without end.
    pub fn into_columns(self) -> impl Iterator<Item = Column> {
        (self.columns.into_iter()).chain(std::iter::repeat_with(Column::default))
    }
}
