// Where a table's parts lie: its delimiter, its header, the images' column and the rows that name them.
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "data/sources/list_paths.h"
#include "data/sources/table_reader.h"
#include "formats/csv_value.h"
#include "formats/image.h"

#include <strings.h>

enum { SAMPLED_ROWS = 200, TRIED_CELLS = 16, MAX_ID_COLUMNS = 8, MAX_FOOTER_ROWS = 8 };

typedef struct {
    TableReader *reader;
    ListPaths paths;
    bool by_ending; // the images' column has whole file names, and not ids
    Ending last_ending;
    KeyTable images; // the digests of their names
} Layout;

static bool ends_as_image(const char *cell) {
    return strchr(cell, '.') && (image_name_is_known(cell) || image_name_is_unread(cell));
}

// Rows count for each that is as wide as the one before, and for a cell that is an image's whole name.
static size_t score_delimiter(const char *text, char delimiter) {
    CsvTable csv;
    Error told_later;
    (void)csv_table_parse(&csv, text, delimiter, SAMPLED_ROWS, &told_later);
    size_t score = 0;
    for (size_t row = 0; row < csv.rows; row++) {
        const CsvSpan span = csv_span(&csv, row);
        bool named = false;
        for (size_t column = 0; column < span.count && !named; column++)
            named = ends_as_image(csv_cell(&csv, row, column));
        if (span.written > 1)
            score += 1 + (size_t)named + (row && csv_span(&csv, row - 1).written == span.written);
    }
    csv_table_free(&csv);
    return score;
}

// Excel reads a first line such as `sep=;`. Here it is then one more title.
static char find_delimiter(const char *text) {
    text += text_bom_length(text, strnlen(text, strlen(UTF8_BOM)));
    const char *const stated = text + (*text == '"');
    if (strncasecmp(stated, "sep=", 4) == 0 && stated[4] && strchr("\t;,|", stated[4]))
        return stated[4];
    char best = '\0';
    size_t most = 0;
    for (const char *delimiter = "\t;,|"; *delimiter; delimiter++) {
        const size_t score = score_delimiter(text, *delimiter);
        best = (char)(score > most ? *delimiter : best);
        most = max_size(most, score);
    }
    return best;
}

// The name under which the cell's image lies, or else the cell's own path. It lasts until the next call. NULL if memory
// ran out. Only an id costs a look at the disk.
static const char *find_image(Layout *layout, const char *cell, PathText *name, bool *found) {
    const char *const path = list_paths_resolve(&layout->paths, cell);
    *found = ends_as_image(cell);
    if (!path || *found || !*cell)
        return path;
    *found = list_find_ending(layout->paths.root, path, layout->reader->request.keys->endings, &layout->last_ending);
    snprintf(name->text, sizeof name->text, "%s%s", path, *found ? layout->last_ending.text : "");
    return name->text;
}

static bool names_image(Layout *layout, size_t row) {
    PathText name;
    bool found = false;
    return find_image(layout, csv_cell(&layout->reader->csv, row, layout->reader->image_column), &name, &found) &&
           found;
}

// Whether a cell that names no file is more likely a missing image than a heading or a word such as `Total`.
static bool looks_like_name(const Layout *layout, const char *cell) {
    return strpbrk(cell, layout->by_ending ? "./\\" : "./\\0123456789") && !strchr(cell, ' ') && !csv_is_missing(cell);
}

// An even spread of a column's cells, as paths, without the first rows if there are enough others.
static bool sample_column(Layout *layout, size_t column, ImageList *sample) {
    const CsvTable *const csv = &layout->reader->csv;
    const size_t tried = min_size(csv->rows, TRIED_CELLS);
    *sample = (ImageList){.path = layout->reader->path, .root = strdup(layout->paths.root)};
    KeyTable seen = {0};
    bool ok = sample->root != NULL;
    for (size_t i = 0; ok && i < tried; i++) {
        const char *const cell = csv_cell(csv, (2 * i + 1) * csv->rows / (2 * tried), column);
        const size_t known = seen.count;
        ok = key_table_add(&seen, digest_bytes(0, cell, strlen(cell))) != KEY_ABSENT;
        if (ok && *cell && seen.count > known) {
            const char *const path = list_paths_resolve(&layout->paths, cell);
            ok = path && image_list_add(sample, path);
        }
    }
    key_table_free(&seen);
    return ok;
}

// How well a column names images: by their endings, as ids of files in the root, or of files in another folder.
typedef enum { NAMES_NONE, NAMES_ELSEWHERE, NAMES_IN_ROOT, NAMES_BY_ENDING } Naming;

static bool has_endings(const CsvTable *csv, size_t column) {
    size_t named = 0;
    const size_t rows = min_size(csv->rows, SAMPLED_ROWS);
    for (size_t row = 0; row < rows; row++)
        named += ends_as_image(csv_cell(csv, row, column));
    return named && 2 * (named + MAX_FOOTER_ROWS) > rows;
}

// Row numbers and class numbers could pass for ids of files such as 3.png.
static bool may_hold_ids(const TableReader *reader, size_t column, size_t distinct) {
    static const char *const words[] = {"label", "labels", "class", "category", "target", "unnamed", NULL};
    TableReader guess = *reader;
    guess.header = 0;
    while (guess.header + 1 < reader->csv.rows && csv_span(&reader->csv, guess.header).count < 2)
        guess.header++;
    return 4 * distinct > min_size(reader->csv.rows, TRIED_CELLS) && !table_heading_has(&guess, column, words) &&
           (!table_is_unnamed(&guess, column) || reader->csv.columns == 2);
}

static bool judge_ids(Layout *layout, size_t column, Naming wanted, bool *fits) {
    ImageList sample;
    const bool ok = sample_column(layout, column, &sample);
    PathText root;
    *fits = ok && may_hold_ids(layout->reader, column, sample.count) &&
            (wanted == NAMES_IN_ROOT ? list_is_in_root(&sample) : list_find_root(&sample, &root) > 0);
    image_list_free(&sample);
    return ok;
}

// Of columns of ids, one whose heading speaks of images goes before the others, which may be numbers by chance.
static size_t keep_likely_ids(const TableReader *reader, size_t *columns, size_t count) {
    static const char *const words[] = {"id", "image", "img", "file", "filename", "name", "path", "photo", NULL};
    TableReader guess = *reader;
    guess.header = 0;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (table_heading_has(&guess, columns[i], words))
            columns[kept++] = columns[i];
    return kept ? kept : count;
}

static bool find_candidates(Layout *layout, size_t columns[MAX_ID_COLUMNS], size_t *count, Error *error) {
    const CsvTable *const csv = &layout->reader->csv;
    for (size_t column = 0; column < csv->columns && *count < MAX_ID_COLUMNS; column++)
        if (has_endings(csv, column))
            columns[(*count)++] = column;
    for (Naming naming = NAMES_IN_ROOT; naming > NAMES_NONE && !*count; naming--) {
        for (size_t column = 0; column < min_size(csv->columns, MAX_ID_COLUMNS); column++) {
            bool fits = false;
            if (!judge_ids(layout, column, naming, &fits))
                return fail_memory(error);
            if (fits)
                columns[(*count)++] = column;
        }
        *count = keep_likely_ids(layout->reader, columns, *count);
    }
    return true;
}

// The header is not known yet, so the heading is looked for in each of the first rows.
static bool find_named_column(TableReader *reader, const char *name, Error *error) {
    size_t widest = 0;
    for (reader->header = 0; reader->header < min_size(reader->csv.rows, TRIED_CELLS); reader->header++) {
        const size_t width = csv_span(&reader->csv, reader->header).count;
        widest = width > csv_span(&reader->csv, widest).count ? reader->header : widest;
        if (width > 1 && table_find_column(reader, name, "image_column", &reader->image_column, error))
            return true;
    }
    reader->header = widest;
    return table_find_column(reader, name, "image_column", &reader->image_column, error);
}

static bool choose_image_column(Layout *layout, Error *error) {
    TableReader *const reader = layout->reader;
    const char *const name = reader->request.keys->image_column;
    if (name)
        return find_named_column(reader, name, error);
    size_t columns[MAX_ID_COLUMNS], count = 0;
    if (!find_candidates(layout, columns, &count, error))
        return false;
    if (!count)
        return fail_input(error,
                          "%s: no column names image files, with or without their endings; set `%s` in [data] to the "
                          "folder of the images, and `image_column` to their column's heading",
                          reader->path, list_root_key(reader->request.rules));
    reader->table->is_csv = true;
    reader->image_column = columns[0];
    if (count == 1)
        return true;
    size_t first = 0;
    while (first < reader->csv.rows && !ends_as_image(csv_cell(&reader->csv, first, columns[0])))
        first++;
    reader->header = first == reader->csv.rows ? 0 : first ? first - 1 : NO_ROW;
    char headings[256];
    table_list_columns(reader, columns, count, headings, sizeof headings);
    return fail_input(error, "%s: %s could each name the images; set `image_column` in [data] to one of them",
                      reader->path, headings);
}

static bool move_root(Layout *layout, const char *root, Error *error) {
    Table *const table = layout->reader->table;
    free(table->images.root);
    list_paths_free(&layout->paths);
    layout->paths = (ListPaths){.root = table->images.root = strdup(root), .root_given = true};
    table->found_root = true;
    return table->images.root || fail_memory(error);
}

// With whole names, list_check_root refuses a wrong root later, and names a missing file.
static bool settle_root(Layout *layout, Error *error) {
    const TableReader *const reader = layout->reader;
    if (layout->by_ending && !reader->request.finds_root)
        return true;
    ImageList sample;
    PathText root;
    const bool sampled = sample_column(layout, reader->image_column, &sample);
    const size_t places = sampled && !list_is_in_root(&sample) ? list_find_root(&sample, &root) : 0;
    image_list_free(&sample);
    if (!sampled || !places)
        return sampled || fail_memory(error);
    if (places == 1 && reader->request.finds_root)
        return move_root(layout, root.text, error);
    return fail_input(error, "%s: its images are not in %s%s; set `%s = %s` in [data]%s", reader->path,
                      layout->paths.root, places > 1 ? ", and several folders have files of their names" : "",
                      list_root_key(reader->request.rules), root.text, places > 1 ? ", if that is the one" : "");
}

// A remark is no header, but NumPy writes its header as one.
static bool may_be_header(const TableReader *reader, size_t row) {
    const CsvSpan span = csv_span(&reader->csv, row);
    return span.count > 1 && reader->image_column < span.written;
}

static bool has_number(const CsvTable *csv, size_t row) {
    double number = 0;
    for (size_t column = 0; column < csv_span(csv, row).count; column++)
        if (csv_number(csv_cell(csv, row, column), '.', &number) ||
            csv_number(csv_cell(csv, row, column), ',', &number))
            return true;
    return false;
}

// The header is the last row above the first image that fills the images' column, unless it looks like a missing image
// or like totals. A data frame whose index is the images' names leaves that heading empty.
static size_t find_header(const Layout *layout, size_t first) {
    const TableReader *const reader = layout->reader;
    size_t headed = NO_ROW, unheaded = NO_ROW;
    for (size_t row = 0; row < first; row++) {
        const char *const cell = csv_cell(&reader->csv, row, reader->image_column);
        const bool after_header = headed != NO_ROW || unheaded != NO_ROW;
        if (!may_be_header(reader, row) || (after_header && (looks_like_name(layout, cell) || *cell == '#')))
            continue;
        if (headed != NO_ROW && csv_span(&reader->csv, headed).count >= csv_span(&reader->csv, row).count &&
            has_number(&reader->csv, row) && !has_number(&reader->csv, headed))
            continue;
        headed = *cell ? row : headed;
        unheaded = *cell ? unheaded : row;
    }
    return headed != NO_ROW ? headed : unheaded;
}

static bool is_remark(const CsvTable *csv, size_t row) {
    return csv_cell(csv, row, 0)[0] == '#' && !csv_is_missing(csv_cell(csv, row, 0));
}

static bool repeats_header(const TableReader *reader, size_t row) {
    for (size_t column = 0; reader->header != NO_ROW && column < reader->csv.columns; column++)
        if (strcmp(csv_cell(&reader->csv, row, column), csv_cell(&reader->csv, reader->header, column)) != 0)
            return false;
    return reader->header != NO_ROW;
}

static bool add_entry(Layout *layout, size_t row, const char *name) {
    TableReader *const reader = layout->reader;
    ImageList *const images = &reader->table->images;
    while (strncmp(name, "./", 2) == 0)
        name += 2;
    const size_t image = key_table_add(&layout->images, digest_bytes(0, name, strlen(name)));
    const uint32_t line = csv_span(&reader->csv, row).line;
    reader->entry_count++;
    return image != KEY_ABSENT &&
           bytes_append(&reader->entries, &(TableEntry){(uint32_t)row, (uint32_t)image}, sizeof(TableEntry)) &&
           (image < images->count ||
            (image_list_add(images, name) && bytes_append(&images->lines, &line, sizeof line)));
}

// An id that has files of two endings may be an image and its mask.
static bool check_one_ending(const Layout *layout, size_t row, Error *error) {
    const TableReader *const reader = layout->reader;
    const char *const name =
        image_list_name(&reader->table->images, table_entry(reader, reader->entry_count - 1).image);
    PathText id;
    snprintf(id.text, sizeof id.text, "%.*s", (int)(strlen(name) - strlen(layout->last_ending.text)), name);
    Ending other = layout->last_ending;
    return !list_find_other_ending(layout->paths.root, id.text, reader->request.keys->endings, &other) ||
           fail_input(error, "%s:%u: both %.200s and %.200s%s exist; set `endings` in [data] to one of the two",
                      reader->path, csv_span(&reader->csv, row).line, name, id.text, other.text);
}

static bool read_row(Layout *layout, size_t row, Error *error) {
    const TableReader *const reader = layout->reader;
    const char *const cell = csv_cell(&reader->csv, row, reader->image_column);
    const uint32_t line = csv_span(&reader->csv, row).line;
    PathText text;
    bool found = false;
    const char *const name = find_image(layout, cell, &text, &found);
    if (!name)
        return fail_memory(error);
    const bool is_doubtful = is_remark(&reader->csv, row) || !text_is_utf8(cell, strlen(cell));
    if (is_doubtful && !path_exists_in(layout->paths.root, name))
        return is_remark(&reader->csv, row) || fail_input(error, "%s:%u: `%.200s` " NOT_UTF8, reader->path, line, cell);
    if (!found && repeats_header(reader, row))
        return true;
    if (!found && !looks_like_name(layout, cell))
        return fail_input(error, "%s:%u: %s%.200s%s under `%s` names no image; correct or remove the row", reader->path,
                          line, *cell ? "`" : "the empty cell", cell, *cell ? "`" : "",
                          table_heading(reader, reader->image_column).text);
    if (!add_entry(layout, row, name))
        return fail_memory(error);
    return !found || ends_as_image(cell) || reader->entry_count > TRIED_CELLS || check_one_ending(layout, row, error);
}

// Totals and notes follow the last image.
static size_t find_footer(Layout *layout) {
    const TableReader *const reader = layout->reader;
    size_t end = reader->csv.rows;
    while (!names_image(layout, end - 1))
        if (--end + MAX_FOOTER_ROWS < reader->csv.rows)
            return reader->csv.rows;
    for (size_t row = end; row < reader->csv.rows; row++)
        if (!is_remark(&reader->csv, row))
            log_warning("%s:%u: left out this row at the end, since `%.100s` names no image", reader->path,
                        csv_span(&reader->csv, row).line, csv_cell(&reader->csv, row, reader->image_column));
    return end;
}

// A data frame may give the name of its index a line of its own below the header.
static bool names_index(const Layout *layout, size_t row) {
    const TableReader *const reader = layout->reader;
    const CsvSpan span = csv_span(&reader->csv, row);
    return !reader->image_column && span.count == 1 && span.written > 1 &&
           !looks_like_name(layout, csv_cell(&reader->csv, row, 0));
}

static bool read_rows(Layout *layout, Error *error) {
    TableReader *const reader = layout->reader;
    size_t first = 0;
    while (first < min_size(reader->csv.rows, SAMPLED_ROWS) && !names_image(layout, first))
        first++;
    if (first == min_size(reader->csv.rows, SAMPLED_ROWS))
        return fail_input(error,
                          "%s: column %zu names no image in %s; correct `image_column` in [data], or set `%s` to the "
                          "folder of the images",
                          reader->path, reader->image_column + 1, layout->paths.root,
                          list_root_key(reader->request.rules));
    reader->header = find_header(layout, first);
    const size_t end = find_footer(layout);
    for (size_t row = reader->header == NO_ROW ? first : reader->header + 1; row < end; row++)
        if (!(row + 1 == first && names_index(layout, row)) && !read_row(layout, row, error))
            return false;
    return reader->entry_count || fail_input(error, "%s: every row is a remark; remove their `#`", reader->path);
}

static bool parse_cells(TableReader *reader, const char *text, Error *error) {
    const char delimiter = find_delimiter(text);
    const bool parsed = csv_table_parse(&reader->csv, text, (char)(delimiter ? delimiter : ','), SIZE_MAX, error);
    if (!parsed && error->status == STATUS_INPUT) {
        const Error fault = *error;
        reader->table->is_csv = reader->csv.columns > 1;
        return fail_input(error, "%s:%.400s", reader->path, fault.message);
    }
    return parsed && (reader->csv.columns > 1 ||
                      fail_input(error,
                                 "%s: has %s; a table needs a column of images and one of labels, parted by commas, "
                                 "semicolons or tabs",
                                 reader->path, reader->csv.rows ? "only one column" : "no rows"));
}

bool table_find_layout(TableReader *reader, const char *text, Error *error) {
    ImageList *const images = &reader->table->images;
    if (!list_take_root(images, reader->request.root, reader->request.rules, error))
        return false;
    Layout layout = {.reader = reader, .paths = {.root = images->root, .root_given = reader->request.root != NULL}};
    bool ok = parse_cells(reader, text, error) && choose_image_column(&layout, error);
    reader->table->is_csv |= ok;
    layout.by_ending = ok && has_endings(&reader->csv, reader->image_column);
    ok = ok && settle_root(&layout, error) && read_rows(&layout, error);
    list_paths_free(&layout.paths);
    key_table_free(&layout.images);
    return ok;
}
