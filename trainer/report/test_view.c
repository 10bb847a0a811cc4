// The object has `step`, `judged` (records), and as far as they apply:
//   pixels    with masks, those that were judged. All counts below are then of pixels
//   wrong     the records with a wrong class
//   total     the classes or numbers that there are
//   classes   [name, count, precision, recall, f1, iou] for each, or for the worst; `iou` only with masks
//   numbers   [name, mae, rmse, r2] likewise
//   matrix    a row of counts for each of `classes`
//   pairs     in its place for many classes, [label, prediction, count, share] for the commonest confusions
//   mistakes  as in pictures.h; with masks, what image_view.h adds
#include "trainer/report/test_view.h"

#include "data/record_name.h"
#include "data/test_records.h"
#include "trainer/report/image_view.h"

#include <math.h>

enum { SHOWN_ROWS = 32 };

// A class, a number or a cell of the confusion matrix. A lower `figure` is worse, and then a higher `count`.
typedef struct {
    size_t index;
    double figure;
    uint64_t count;
} Row;

// Those that were offered: a few in their order, and of more the worst, the worst first.
typedef struct {
    Row first[FEW_CLASSES], worst[SHOWN_ROWS];
    size_t offered;
} Selection;

static bool is_worse(Row a, Row b) {
    return a.figure < b.figure || (a.figure == b.figure && a.count > b.count);
}

static size_t selected(const Selection *selection) {
    return min_size(selection->offered, SHOWN_ROWS);
}

static void offer(Selection *selection, Row row) {
    size_t place = selected(selection);
    if (selection->offered++ < FEW_CLASSES)
        selection->first[place] = row;
    for (; place > 0 && is_worse(row, selection->worst[place - 1]); place--)
        if (place < SHOWN_ROWS)
            selection->worst[place] = selection->worst[place - 1];
    if (place < SHOWN_ROWS)
        selection->worst[place] = row;
}

static size_t selected_index(const Selection *selection, size_t place) {
    return (selection->offered > FEW_CLASSES ? selection->worst : selection->first)[place].index;
}

static json_t *name_of(const Findings *findings, size_t index) {
    return json_from_text(findings->task->names[index]);
}

static json_t *make_matrix(const Findings *findings, const Selection *classes) {
    json_t *matrix = json_array();
    for (size_t label = 0; label < selected(classes); label++) {
        const uint64_t *counts = findings->confusion + selected_index(classes, label) * findings->task->width;
        json_t *row = json_array();
        for (size_t i = 0; i < selected(classes); i++)
            json_array_append_new(row, json_integer((json_int_t)counts[selected_index(classes, i)]));
        json_array_append_new(matrix, row);
    }
    return matrix;
}

static json_t *make_pairs(const Findings *findings) {
    const size_t width = findings->task->width;
    Selection cells = {0};
    for (size_t i = 0; i < width * width; i++)
        if (findings->confusion[i] && i / width != i % width)
            offer(&cells, (Row){i, 0, findings->confusion[i]});
    json_t *pairs = json_array();
    for (const Row *cell = cells.worst; cell < cells.worst + selected(&cells); cell++) {
        const size_t label = cell->index / width, prediction = cell->index % width;
        json_array_append_new(pairs, json_pack("[o o I f]", name_of(findings, label), name_of(findings, prediction),
                                               (json_int_t)cell->count,
                                               (double)cell->count / (double)findings->classes[label].labelled));
    }
    return pairs;
}

// A class that was never labelled nor chosen has no figures, and comes last.
static void add_classes(json_t *view, const Findings *findings) {
    Selection classes = {0};
    for (size_t i = 0; i < findings->task->width; i++) {
        const ClassCounts counts = findings->classes[i];
        if (findings_has_class(findings, i))
            offer(&classes, (Row){i, counts.labelled || counts.chosen ? class_f1(counts) : INFINITY, counts.labelled});
    }
    json_t *rows = json_array();
    for (size_t place = 0; place < selected(&classes); place++) {
        const size_t i = selected_index(&classes, place);
        const ClassCounts counts = findings->classes[i];
        const char *figures = findings->images ? "[o I f f f f]" : "[o I f f f]";
        json_array_append_new(rows,
                              json_pack(counts.labelled || counts.chosen ? figures : "[o I]", name_of(findings, i),
                                        (json_int_t)counts.labelled, class_precision(counts), class_recall(counts),
                                        class_f1(counts), class_iou(counts)));
    }
    json_object_set_new(view, "classes", rows);
    json_object_set_new(view, "total", json_integer((json_int_t)classes.offered));
    json_object_set_new(view, "wrong", json_integer((json_int_t)findings->wrong_count));
    if (findings->confusion && classes.offered <= SHOWN_ROWS)
        json_object_set_new(view, "matrix", make_matrix(findings, &classes));
    else if (findings->confusion && findings->wrong_count)
        json_object_set_new(view, "pairs", make_pairs(findings));
}

static void add_numbers(json_t *view, const Findings *findings) {
    Selection numbers = {0};
    for (size_t i = 0; i < findings->task->width; i++)
        offer(&numbers, (Row){i, findings_number(findings, i).r2, 0});
    json_t *rows = json_array();
    for (size_t place = 0; place < selected(&numbers); place++) {
        const size_t i = selected_index(&numbers, place);
        const NumberFigures figures = findings_number(findings, i);
        json_array_append_new(rows, json_pack("[o o? o? o?]", name_of(findings, i), json_real(figures.mae),
                                              json_real(figures.rmse), json_real(figures.r2)));
    }
    json_object_set_new(view, "numbers", rows);
    json_object_set_new(view, "total", json_integer((json_int_t)numbers.offered));
}

static void set_text(json_t *item, const char *key, const char *format, ...) PRINTF_LIKE(3);
static void set_text(json_t *item, const char *key, const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) >= 0) {
        json_object_set_new(item, key, json_from_text(text));
        free(text);
    }
    va_end(arguments);
}

static void describe_mistake(json_t *item, const Task *task, const WrongRecord *wrong) {
    const bool missed = task->kind == TASK_SEVERAL_CLASSES && wrong->label > 0;
    if (task->kind == TASK_ONE_CLASS) {
        set_text(item, "title", "Label: %s", task->names[(size_t)wrong->label]);
        set_text(item, "detail", "Taken for: %s", task->names[(size_t)wrong->prediction]);
    } else if (task->kind == TASK_SEVERAL_CLASSES) {
        set_text(item, "title", "Labels: %s", *wrong->labels ? wrong->labels : "(no class)");
        set_text(item, "detail", "%s: %s", missed ? "Missed" : "Wrongly found", task->names[wrong->column]);
    } else {
        set_text(item, "title", "Target %s: %.5g", task->names[wrong->column], wrong->label);
        set_text(item, "detail", "Predicted: %.5g", wrong->prediction);
    }
    if (task->kind != TASK_NUMBERS)
        json_object_set_new(item, "probability", json_real(wrong->size));
}

// Records that are no pictures get only their captions.
static json_t *draw_mistakes(const Findings *findings, size_t count, Data *data, bool bgr) {
    const BatchLayout layout = data_layout(data, count);
    if (!pictures_suit(&layout.data))
        return json_pack("{s[]}", "items");
    uint64_t numbers[SHOWN_MISTAKES];
    bool found[SHOWN_MISTAKES] = {0};
    for (size_t i = 0; i < count; i++)
        numbers[i] = findings->wrong[i].record;
    void *batch = calloc(1, layout.bytes);
    if (batch)
        data_put_test_records(data, numbers, &layout, batch, found);
    json_t *pictures = batch ? pictures_make(&(ShownBatch){&layout, batch, count, bgr}) : NULL;
    free(batch);
    for (size_t i = 0; i < count; i++)
        if (!found[i])
            json_object_clear(json_array_get(json_object_get(pictures, "items"), i));
    return pictures;
}

static json_t *make_mistakes(const Findings *findings, Data *data, bool bgr) {
    const size_t count = min_size(findings->wrong_listed, SHOWN_MISTAKES);
    json_t *mistakes = count && data_names_records(data) ? draw_mistakes(findings, count, data, bgr) : NULL;
    json_t *items = json_object_get(mistakes, "items");
    for (size_t i = 0; items && i < count; i++) {
        if (i == json_array_size(items))
            json_array_append_new(items, json_object());
        describe_mistake(json_array_get(items, i), findings->task, &findings->wrong[i]);
        picture_name_record(json_array_get(items, i), data, findings->wrong[i].record);
    }
    return mistakes;
}

json_t *test_view_make(uint64_t step, const Findings *findings, Data *data, bool bgr) {
    json_t *view =
        json_pack("{sI sI}", "step", (json_int_t)step, "judged", (json_int_t)(findings ? findings->records : 0));
    if (!findings || !findings->records)
        return view;
    (findings->classes ? add_classes : add_numbers)(view, findings);
    if (findings->images) {
        json_object_set_new(view, "pixels", json_integer((json_int_t)findings->pixels));
        image_view_add(view, findings->images, data, bgr);
    } else {
        json_object_set_new(view, "mistakes", make_mistakes(findings, data, bgr));
    }
    return view;
}
