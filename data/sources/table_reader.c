#include "data/sources/table_reader.h"

#include "base/text.h"
#include "formats/csv_value.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

enum { LISTED_COLUMNS = 4 };

static const char *written_heading(const TableReader *reader, size_t column) {
    return reader->header == NO_ROW ? "" : csv_cell(&reader->csv, reader->header, column);
}

Heading table_heading(const TableReader *reader, size_t column) {
    Heading heading = {""};
    const char *const written = written_heading(reader, column);
    if (*written)
        csv_squeeze(written, strlen(written), heading.text, sizeof heading.text);
    else
        snprintf(heading.text, sizeof heading.text, "column %zu", column + 1);
    return heading;
}

bool table_find_column(const TableReader *reader, const char *name, const char *key, size_t *column, Error *error) {
    size_t matches = 0, exact_matches = 0, first[LISTED_COLUMNS] = {0};
    for (size_t i = 0; i < reader->csv.columns; i++) {
        const Heading heading = table_heading(reader, i);
        const bool exact = strcmp(heading.text, name) == 0, alike = strcasecmp(heading.text, name) == 0;
        *column = exact || (alike && !exact_matches) ? i : *column;
        matches += alike;
        exact_matches += exact;
        first[i % LISTED_COLUMNS] = i % LISTED_COLUMNS;
    }
    if (matches == 1 || exact_matches == 1)
        return true;
    if (matches)
        return fail_input(error, "%s: %zu columns are headed `%s`; rename them, or give `%s` the column's number",
                          reader->path, matches, name, key);
    const int32_t number = class_name_value(name);
    *column = (size_t)number - 1;
    if (number >= 1 && (size_t)number <= reader->csv.columns)
        return true;
    char headings[256];
    table_list_columns(reader, first, reader->csv.columns, headings, sizeof headings);
    return fail_input(error, "%s: has no column `%.200s`, but %s; correct `%s` in [data]", reader->path, name, headings,
                      key);
}

// Words are parted by anything but letters, and by a capital after a small letter.
size_t table_heading_has(const TableReader *reader, size_t column, const char *const *words) {
    const char *const heading = written_heading(reader, column);
    size_t end = 0;
    for (const char *at = heading; *at;) {
        char word[32] = "";
        size_t length = 0;
        for (;
             isalpha((unsigned char)*at) && !(length && islower((unsigned char)at[-1]) && isupper((unsigned char)*at));
             at++)
            if (length < sizeof word - 1)
                word[length++] = (char)tolower((unsigned char)*at);
        if (name_is_among(word, words))
            end = (size_t)(at - heading);
        at += !length;
    }
    return end;
}

bool table_is_plural(const TableReader *reader, size_t column) {
    static const char *const plurals[] = {"labels", "classes",  "categories", "tags",    "ids",        "targets",
                                          "genres", "keywords", "attributes", "klassen", "kategorien", NULL};
    return table_heading_has(reader, column, plurals) > 0;
}

bool table_is_unnamed(const TableReader *reader, size_t column) {
    const char *const heading = written_heading(reader, column);
    return reader->header != NO_ROW && (!*heading || strncmp(heading, "Unnamed: ", strlen("Unnamed: ")) == 0);
}

void table_list_columns(const TableReader *reader, const size_t *columns, size_t count, char *text, size_t size) {
    *text = '\0';
    for (size_t i = 0; i < min_size(count, LISTED_COLUMNS); i++)
        snprintf(text + strlen(text), size - strlen(text), "%s`%.36s`", i ? ", " : "",
                 table_heading(reader, columns[i]).text);
    if (count > LISTED_COLUMNS)
        snprintf(text + strlen(text), size - strlen(text), " and %zu more", count - LISTED_COLUMNS);
}

void table_locate(const TableReader *reader, size_t entry, Error *error) {
    error_prefix(error, "%s:%u", reader->path, csv_span(&reader->csv, table_entry(reader, entry).row).line);
}

void table_locate_cell(const TableReader *reader, size_t entry, size_t column, Error *error) {
    const char *const cell = table_cell(reader, entry, column);
    if (*cell)
        error_prefix(error, "`%.100s` under `%s`", cell, table_heading(reader, column).text);
    else
        error_prefix(error, "the empty cell under `%s`", table_heading(reader, column).text);
    table_locate(reader, entry, error);
}

// The letter that starts at *at, which is moved past it. All Latin letters with an accent give the same value, since an
// accent may be part of its letter or follow it.
static int take_letter(const unsigned char **at) {
    const unsigned char *const bytes = *at;
    if ((bytes[0] >= 0xc3 && bytes[0] <= 0xc5 && bytes[1]) || (isalpha(bytes[0]) && bytes[1] == 0xcc && bytes[2])) {
        *at += isalpha(bytes[0]) ? 3 : 2;
        return -1;
    }
    if (bytes[0] == 0xef && (bytes[1] == 0xbc || bytes[1] == 0xbd) && bytes[2]) { // the wide forms of ASCII
        *at += 3;
        return tolower(0x20 + (bytes[1] & 1) * 0x40 + (bytes[2] & 0x3f));
    }
    return tolower(*(*at)++);
}

uint64_t table_name_key(const char *name) {
    const char *const start = name + strspn(name, ";,| "), *stop = start + strlen(start);
    while (stop > start && strchr(";,| .:/", stop[-1]))
        stop--;
    if (stop == start)
        return digest_bytes(1, name, strlen(name));
    const unsigned char *at = (const unsigned char *)start, *const end = (const unsigned char *)stop;
    int last = take_letter(&at);
    if (at >= end)
        return digest_bytes(1, start, (size_t)(stop - start));
    uint64_t key = digest_bytes(0, &last, sizeof last);
    while (at < end) {
        const int letter = take_letter(&at);
        const bool parts_words = letter == ' ' || letter == '_' || (letter == '-' && last >= 'a' && isalpha(*at));
        if (at >= end || !parts_words)
            key = digest_bytes(key, &letter, sizeof letter);
        last = letter;
    }
    return key;
}

bool table_knows(const TableReader *reader, const char *name) {
    const LabelScheme *const scheme = reader->request.scheme;
    const int32_t label = scheme->binds ? class_names_find(&scheme->names, name) : NO_CLASS;
    return label != NO_CLASS && strcmp(scheme->names.names[label], name) == 0;
}

bool table_check_cell(const TableReader *reader, size_t entry, size_t column, Error *error) {
    const char *const cell = table_cell(reader, entry, column);
    if (csv_is_missing(cell) && !table_knows(reader, cell))
        return fail_cell(reader, entry, column, error, "the label is missing; fill it in, or remove the row");
    return text_is_utf8(cell, strlen(cell)) || fail_cell(reader, entry, column, error, NOT_UTF8);
}

bool table_note_label(TableReader *reader, size_t entry, uint64_t digest, Error *error) {
    const ImageList *const images = &reader->table->images;
    const size_t image = table_entry(reader, entry).image;
    if (image == reader->digests.size / sizeof digest)
        return bytes_append(&reader->digests, &digest, sizeof digest) || fail_memory(error);
    if (((const uint64_t *)reader->digests.data)[image] == digest)
        return true;
    const bool may_be_several = !reader->asked_kind && reader->table->kind == LABELS_ONE_CLASS;
    error_set(error, STATUS_INPUT, "`%.200s` is also on line %u, with another label; remove one of the rows%s",
              image_list_name(images, image), ((const uint32_t *)images->lines.data)[image],
              may_be_several ? ", or set `label_kind = several` in [data] if the image has both" : "");
    table_locate(reader, entry, error);
    return false;
}

bool table_put_class(TableReader *reader, size_t entry, int32_t label, Error *error) {
    Table *const table = reader->table;
    const uint64_t image = table_entry(reader, entry).image;
    if (table->kind == LABELS_SEVERAL_CLASSES)
        return bytes_append(&table->classes, &(uint64_t){image << 32 | (uint32_t)label}, sizeof image) ||
               fail_memory(error);
    return table_note_label(reader, entry, (uint32_t)label, error) &&
           (image < table->images.labels.size / sizeof label ||
            bytes_append(&table->images.labels, &label, sizeof label) || fail_memory(error));
}

// Fills `places` as far as the net has the names. `taken` has a zero for each of the net's.
static bool match_names(const TableReader *reader, bool all, int32_t *places, bool *taken, Error *error) {
    const ClassNames *const own = &reader->table->names, *const net = &reader->request.scheme->names;
    const char *const noun = reader->table->kind == LABELS_NUMBERS ? "numbers" : "classes";
    for (size_t i = 0; i < own->count; i++) {
        places[i] = class_names_find(net, own->names[i]);
        for (size_t k = 0; all && places[i] == NO_CLASS && k < net->count; k++)
            places[i] = strcasecmp(net->names[k], own->names[i]) == 0 ? (int32_t)k : NO_CLASS;
        if (all && own->count == net->count && places[i] == NO_CLASS && reader->header == NO_ROW)
            places[i] = (int32_t)i;
        const size_t line = (size_t)class_name_value(own->names[i]); // of the `classes` file
        if (!all && places[i] == NO_CLASS && reader->request.keys->classes && line < net->count)
            places[i] = (int32_t)line;
        if (places[i] == NO_CLASS || taken[places[i]])
            return fail_input(error, "%s: `%.200s` is not one of the net's %zu %s (`%s` to `%s`); rename or remove it",
                              reader->path, own->names[i], net->count, noun, net->names[0], net->names[net->count - 1]);
        taken[places[i]] = true;
    }
    for (size_t k = 0; all && k < net->count; k++)
        if (!taken[k])
            return fail_input(error, "%s: has no column for `%s`, which is one of the net's %s; add it", reader->path,
                              net->names[k], noun);
    return true;
}

bool table_take_names(TableReader *reader, const char *text, bool all, int32_t *places, Error *error) {
    Table *const table = reader->table;
    const LabelScheme *const scheme = reader->request.scheme;
    if (!class_names_set(&table->names, text, error))
        return false;
    if (table->kind != LABELS_ONE_CLASS && scheme->names.count) {
        bool *const taken = allocated_or_fail(calloc(scheme->names.count, sizeof *taken), error);
        if (!taken)
            return false;
        const bool matched = match_names(reader, all, places, taken, error);
        free(taken);
        if (matched || scheme->binds)
            return matched && class_names_set(&table->names, scheme->names.text, error);
    }
    for (size_t i = 0; i < table->names.count; i++)
        places[i] = (int32_t)i;
    // One class goes by the set's own numbers, which data/setup/class_numbering.c maps to the net's.
    return table->kind != LABELS_ONE_CLASS || (table->images.class_names = strdup(text)) || fail_memory(error);
}
