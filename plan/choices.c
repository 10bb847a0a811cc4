#include "plan/choices.h"

#include "base/file.h"

#include <stdlib.h>
#include <string.h>

static const char *const phase_names[PHASE_COUNT] = {"train", "test"};

// The start of a line, from the end of the line before.
typedef struct {
    char text[NET_MAX_NAME + 160];
} Label;

static Label program_label(const Program *program) {
    Label label;
    snprintf(label.text, sizeof label.text, "\n%s %zu: ", phase_names[program->phase], program->layout.capacity);
    return label;
}

static Label call_label(const Program *program, const ConvCall *call) {
    Label label;
    snprintf(label.text, sizeof label.text, "\n%s %zu %s %s: ", phase_names[program->phase], call->problem->shape.batch,
             conv_pass_names[call->problem->pass], call_layer(program, call)->name);
    return label;
}

char *plan_choices(const Plan *plan) {
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        return NULL;
    fprintf(out, "device %s", plan->device->identity);
    for (Phase phase = 0; phase < PHASE_COUNT; phase++) {
        const Program *program = &plan->state->programs[phase];
        if (!program->net)
            continue;
        fprintf(out, "%s%zu", program_label(program).text, program->micro_batches);
        for (const ConvCall *call = program->calls; call < program->calls + program_call_count(program); call++)
            if (call->problem)
                fprintf(out, "%s%s", call_label(program, call).text, call->chosen->name);
    }
    fputc('\n', out);
    return memstream_finish(out, &text);
}

size_t plan_choices_split(const char *choices, size_t records) {
    static const char label[] = "\ntrain "; // the first such line is the batch's
    const char *line = choices ? strstr(choices, label) : NULL;
    if (!line)
        return 0;
    char *end = NULL;
    const size_t batch = strtoull(line + strlen(label), &end, 10),
                 count = *end == ':' ? strtoull(end + 1, NULL, 10) : 0;
    return count > 0 && count <= batch ? max_size(records * count / batch, 1) : 0;
}

static bool line_is(const char *line, const char *text) {
    const size_t length = strcspn(line, "\n");
    return length == strlen(text) && strncmp(line, text, length) == 0;
}

Choices choices_open(const char *text, const Device *device) {
    static const char opening[] = "device ";
    const bool applies =
        text && strncmp(text, opening, strlen(opening)) == 0 && line_is(text + strlen(opening), device->identity);
    return applies ? (Choices){text, text} : (Choices){0};
}

// What follows the label; "" if it is absent.
static const char *find(Choices *choices, Label label) {
    if (!choices->text)
        return "";
    const char *line = strstr(choices->next, label.text);
    if (!line)
        line = strstr(choices->text, label.text);
    if (!line)
        return "";
    choices->next = line + strlen(label.text);
    return choices->next;
}

size_t choices_micro_batches(Choices *choices, const Program *program) {
    const size_t count = strtoull(find(choices, program_label(program)), NULL, 10);
    return count <= program->layout.capacity ? count : 0;
}

uint32_t choices_candidate(Choices *choices, const Program *program, const ConvCall *call) {
    const char *name = find(choices, call_label(program, call));
    for (size_t i = 0; i < call->problem->count; i++)
        if (line_is(name, call->problem->candidates[i].name))
            return candidate_bit(i);
    return 0;
}
