#include "trainer/judge/wrong_records.h"

#include "base/file.h"

#include <math.h>

static size_t length_of(const WrongRecords *list) {
    return list->items.size / sizeof(WrongRecord);
}

static int compare(const void *a, const void *b) {
    const WrongRecord *first = a, *second = b;
    if (first->size != second->size)
        return first->size > second->size ? -1 : 1;
    if (first->record != second->record)
        return first->record < second->record ? -1 : 1;
    return (first->column > second->column) - (first->column < second->column);
}

static void cut(WrongRecords *list, size_t count) {
    WrongRecord *items = list->items.data;
    for (size_t i = count; i < length_of(list); i++) {
        free(items[i].labels);
        free(items[i].predictions);
    }
    list->items.size = count * sizeof *items;
}

const WrongRecord *wrong_records_sort(WrongRecords *list, size_t *count) {
    WrongRecord *items = list->items.data;
    *count = min_size(length_of(list), list->most);
    if (*count == 0)
        return NULL;
    qsort(items, length_of(list), sizeof *items, compare);
    cut(list, *count);
    if (*count == list->most)
        list->least_size = items[*count - 1].size;
    return items;
}

void wrong_records_clear(WrongRecords *list) {
    cut(list, 0);
    bytes_free(&list->items);
    list->least_size = 0;
}

// NULL if memory ran out.
static char *join_names(const Task *task, const bool *included) {
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return NULL;
    for (size_t i = 0, count = 0; i < task->width; i++)
        if (included[i])
            fprintf(stream, "%s%s", count++ ? ";" : "", task->names[i]);
    return memstream_finish(stream, &text);
}

static bool keep(WrongRecords *list, const Task *task, const TestAnswer *answer, WrongRecord wrong) {
    if (list->least_size > 0 && wrong.size < list->least_size)
        return true;
    const bool several = task->kind == TASK_SEVERAL_CLASSES;
    wrong.labels = several ? join_names(task, answer->labelled) : NULL;
    wrong.predictions = several ? join_names(task, answer->chosen) : NULL;
    if ((several && !(wrong.labels && wrong.predictions)) || !bytes_append(&list->items, &wrong, sizeof wrong)) {
        free(wrong.labels);
        free(wrong.predictions);
        return false;
    }
    size_t count = length_of(list);
    if (count / 2 >= list->most)
        wrong_records_sort(list, &count);
    return true;
}

static bool add_several(WrongRecords *list, const Task *task, const TestAnswer *answer, uint64_t record) {
    WrongRecord worst = {record, .size = -INFINITY};
    for (size_t i = 0; i < task->width; i++) {
        const double size = answer->chosen[i] ? answer->predicted[i] : 1 - answer->predicted[i];
        if (answer->chosen[i] != answer->labelled[i] && size > worst.size)
            worst = (WrongRecord){record, size, answer->labelled[i], answer->chosen[i], .column = i};
    }
    return isinf(worst.size) || keep(list, task, answer, worst);
}

bool wrong_records_add(WrongRecords *list, const Task *task, const TestAnswer *answer, uint64_t record) {
    if (list->most == 0)
        return true;
    if (task->kind == TASK_SEVERAL_CLASSES)
        return add_several(list, task, answer, record);
    if (task->kind == TASK_ONE_CLASS)
        return answer->label == answer->prediction ||
               keep(list, task, answer,
                    (WrongRecord){record, answer->predicted[answer->prediction], .label = (double)answer->label,
                                  .prediction = (double)answer->prediction});
    for (size_t i = 0; i < task->width; i++) {
        const double size = fabs(answer->predicted[i] - answer->actual[i]) / task->units[i].factor;
        if (size > 0 && !keep(list, task, answer,
                              (WrongRecord){record, size, answer->actual[i], answer->predicted[i], .column = i}))
            return false;
    }
    return true;
}
