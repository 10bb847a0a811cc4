// The steps of table_parse: table_layout.c, table_columns.c, table_kinds.c, and then table_names.c or table_values.c.
#pragma once

#include "data/sources/table.h"
#include "formats/csv_table.h"

#define NO_ROW SIZE_MAX
#define NOT_UTF8 "is not UTF-8, but perhaps Windows-1252 or another code page; save the table as \"CSV UTF-8\""
#define PLAIN_NUMBERS "write each as a plain number, without a unit, a percent sign or a currency"

// A row that names an image. Several may name the same.
typedef struct {
    uint32_t row, image;
} TableEntry;

typedef struct {
    Table *table;
    const char *path;
    TableRequest request; // no member but `root` is NULL
    CsvTable csv;
    size_t header; // its row, or NO_ROW
    size_t image_column;
    Bytes entries; // TableEntry
    size_t entry_count;
    Bytes columns; // size_t: those of the labels
    size_t column_count;
    LabelKind asked_kind; // by `label_kind` or the net; LABELS_UNNAMED leaves it to the table
    Bytes digests;        // uint64_t: of each image's label so far
} TableReader;

// Parses the text, and finds the header, the images' column and the entries. Fills table->images but for the labels.
// Sets table->is_csv once the text has shown itself to be a table.
bool table_find_layout(TableReader *reader, const char *text, Error *error);
// Chooses the labels' columns, and reads them.
bool table_read_labels(TableReader *reader, Error *error);
// Finds the kind of the chosen columns, and reads them with one of the following.
bool table_read_columns(TableReader *reader, Error *error);
bool table_read_names(TableReader *reader, Error *error);
bool table_read_class_numbers(TableReader *reader, Error *error);
bool table_read_class_columns(TableReader *reader, Error *error);
bool table_read_numbers(TableReader *reader, Error *error);

// What they share, in table_reader.c.

typedef struct {
    char text[256];
} Heading;
// With single spaces. "column 3" where there is none.
Heading table_heading(const TableReader *reader, size_t column);
// Finds a column by its heading in any letter case, or by its number from 1. `key` is for the message.
bool table_find_column(const TableReader *reader, const char *name, const char *key, size_t *column, Error *error);
// How far into the heading the last of these words ends, in any letter case; 0 if it has none. `words` ends with NULL.
size_t table_heading_has(const TableReader *reader, size_t column, const char *const *words);
// Whether the heading speaks of several labels, as `tags` does.
bool table_is_plural(const TableReader *reader, size_t column);
// Whether the heading is one that a data frame gives its row numbers.
bool table_is_unnamed(const TableReader *reader, size_t column);
// "`a`, `b`, `c` and 4 more"
void table_list_columns(const TableReader *reader, const size_t *columns, size_t count, char *text, size_t size);

// Puts the place before a message: the file and the entry's line, and for the second the cell and its heading.
void table_locate(const TableReader *reader, size_t entry, Error *error);
void table_locate_cell(const TableReader *reader, size_t entry, size_t column, Error *error);
#define fail_cell(reader, entry, column, error, ...) \
    (error_set(error, STATUS_INPUT, __VA_ARGS__), table_locate_cell(reader, entry, column, error), false)
// Refuses a label that is missing, or that is not UTF-8.
bool table_check_cell(const TableReader *reader, size_t entry, size_t column, Error *error);
// Call it for each entry in order. Refuses an image that an earlier row gave another label.
bool table_note_label(TableReader *reader, size_t entry, uint64_t digest, Error *error);
// Stores an entry's one class, or one of its several.
bool table_put_class(TableReader *reader, size_t entry, int32_t label, Error *error);
// Gives the table these names, each ended by '\n', in the net's order where that is settled. Fills `places` with the
// label of each. With `all`, the table must have every name of the net.
bool table_take_names(TableReader *reader, const char *text, bool all, int32_t *places, Error *error);

// Equal for names that differ only in letter case, the spelling of accents, the marks between words, or outer
// punctuation. Single letters, which a net may well have to tell from their capitals, stay apart.
uint64_t table_name_key(const char *name);
// Whether the net, or the `classes` file, is bound to have exactly this name.
bool table_knows(const TableReader *reader, const char *name);

static inline TableEntry table_entry(const TableReader *reader, size_t entry) {
    return ((const TableEntry *)reader->entries.data)[entry];
}

static inline size_t table_label_column(const TableReader *reader, size_t index) {
    return ((const size_t *)reader->columns.data)[index];
}

static inline const char *table_cell(const TableReader *reader, size_t entry, size_t column) {
    return csv_cell(&reader->csv, table_entry(reader, entry).row, column);
}
