#include "data/sources/table_profile.h"

#include "formats/csv_value.h"

#include <ctype.h>

static const char *const class_words[] = {
    "class",   "classes", "category",  "categories", "tag",   "tags",      "id",      "ids",       "digit",
    "species", "breed",   "type",      "kind",       "group", "gender",    "emotion", "diagnosis", "diagnose",
    "klasse",  "klassen", "kategorie", "classe",     "clase", "categoria", NULL};
// Some give these to classes, and some to quantities.
static const char *const label_words[] = {"label", "labels", NULL};
static const char *const target_words[] = {"target", "targets", "y", NULL};
static const char *const value_words[] = {"value", "wert", "valeur", "valor", NULL};
static const char *const quantity_words[] = {
    "age",      "count",       "amount",     "quantity", "sum",    "total", "price",   "cost",   "weight",
    "mass",     "size",        "length",     "width",    "height", "depth", "area",    "volume", "radius",
    "diameter", "distance",    "angle",      "speed",    "score",  "year",  "years",   "days",   "months",
    "duration", "temperature", "brightness", "kg",       "mm",     "cm",    "degrees", "pixels", "alter",
    "anzahl",   "preis",       "gewicht",    "prix",     "poids",  "edad",  "precio",  "peso",   NULL};

Profile profile_column(const TableReader *reader, size_t column) {
    Profile profile = {.least = INT64_MAX, .greatest = INT64_MIN};
    int64_t last = INT64_MIN;
    for (size_t entry = 0; entry < reader->entry_count; entry++) {
        const char *const cell = table_cell(reader, entry, column);
        if (csv_is_missing(cell))
            continue;
        int flag = 0;
        int64_t whole = 0;
        double number = 0;
        const bool is_whole = csv_whole_number(cell, &whole);
        const bool is_number = is_whole || csv_number(cell, '.', &number) || csv_number(cell, ',', &number);
        const bool is_list = !cell[strspn(cell, "0123456789 ,;|")];
        profile.filled++;
        profile.flags += csv_flag(cell, &flag);
        profile.wholes += is_whole;
        profile.numbers += is_number;
        profile.with_unit += !is_number && csv_has_unit(cell);
        profile.digit_lists += is_list;
        profile.marked_lists += is_list && strpbrk(cell, " ,;|");
        profile.steps += is_whole && whole == last + 1;
        const char *const zero = strstr(cell, ",0");
        profile.has_padding |= zero && isdigit((unsigned char)zero[2]);
        profile.has_zero |= is_whole && !whole;
        profile.least = is_whole && whole < profile.least ? whole : profile.least;
        profile.greatest = is_whole && whole > profile.greatest ? whole : profile.greatest;
        last = is_whole ? whole : INT64_MIN;
    }
    return profile;
}

Sense heading_sense(const TableReader *reader, size_t column) {
    const size_t as_class = table_heading_has(reader, column, class_words);
    const size_t as_label = table_heading_has(reader, column, label_words);
    if (table_heading_has(reader, column, quantity_words) > max_size(as_class, as_label))
        return SAYS_QUANTITY;
    if (as_class || as_label || reader->header == NO_ROW)
        return as_class ? SAYS_CLASS : SAYS_LABEL;
    if (table_heading_has(reader, column, value_words))
        return SAYS_VALUE;
    return table_heading_has(reader, column, target_words) ? SAYS_TARGET : SAYS_NOTHING;
}
