#include "config/expansion.h"

#include "base/file.h"
#include "config/expression.h"
#include "config/instance.h"
#include "config/options.h"
#include "config/value_list.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

// The keys that say where a section stands and what it is. The others are a layer's keys or a block's parameters.
static const char *const placing_keys[] = {"type", "input", "when", "repeat", NULL};

// What a name stands for. A block stands for its last layer, and an absent layer for what it passes on.
typedef struct {
    const char *layer; // its name in the expansion; NULL if there is none
    Shape shape;
} Output;

enum { INDEX, CHANNELS, HEIGHT, WIDTH, INPUT, EARLIER, FIRST_PARAMETER };
enum { MAX_VARIABLES = FIRST_PARAMETER + CONFIG_MAX_KEYS };

// One use of a block, or the net outside all blocks.
typedef struct Scope {
    const struct Scope *outer; // NULL for the net
    const BlockDefinition *block;
    const char *name; // of the use, and so the start of its layers' names
    char uses[1024];  // for ConfigSection.uses
    bool literal;     // the section at hand is a plain layer outside blocks, in which a $ is just a character
    Variable variables[MAX_VARIABLES];
    Output layers[MAX_VARIABLES]; // what each variable names, seen from where its value was written
    char numbers[FIRST_PARAMETER][24];
    Bindings bindings;
} Scope;

typedef struct {
    Config *flat;
    const Config *written;
    ShapeFinder finder;
    Blocks blocks;
    size_t use_counts[BLOCKS_MAX];
    Output data, last; // `last` is what a layer without `input` reads
    KeyTable names;    // numbers `outputs`
    Output *outputs;
    Changes changes;
    size_t bytes; // that were read and written
    Error *error;
} Expander;

static bool expand(Expander *expander, Scope *scope, Instance *instance, Output *previous);

static bool has_repeat_or_when(const ConfigSection *section) {
    return config_is_layer(section) && (config_entry(section, "repeat") || config_entry(section, "when"));
}

bool expansion_is_needed(const Config *config) {
    for (size_t i = 0; i < config->section_count; i++)
        if (block_is_defined_by(&config->sections[i]) ||
            (config_entry(&config->sections[i], "type") && has_repeat_or_when(&config->sections[i])))
            return true;
    return false;
}

static bool names_block(const Config *config, const char *type) {
    for (size_t i = 0; i < config->section_count; i++)
        if (strcasecmp(config->sections[i].name, type) == 0 && block_is_defined_by(&config->sections[i]))
            return true;
    return false;
}

bool expansion_may_make(const Config *config, const char *name) {
    if (config_entry(config_section(config, name), "type"))
        return false;
    for (size_t i = 0; i < config->section_count; i++) {
        const ConfigSection *use = &config->sections[i];
        const char *type = name_is_below(name, use->name) ? config_value(use, "type") : NULL;
        if (type && (config_entry(use, "repeat") || names_block(config, type)))
            return true;
    }
    return false;
}

// Puts the place of the key before a message that has none.
static bool fail_in_value(const Expander *expander, const ConfigSection *section, const ConfigEntry *entry) {
    const Error cause = *expander->error;
    return cause.status == STATUS_INPUT && fail_config(expander->error, section, entry->key, "%s = %.200s: %s",
                                                       entry->key, entry->value, cause.message);
}

// A literal layer does not count, since it is copied only once.
static bool count_bytes(Expander *expander, const Scope *scope, const ConfigSection *section, size_t bytes) {
    expander->bytes += scope->literal ? 0 : bytes;
    return expander->bytes <= EXPANSION_MAX_BYTES ||
           fail_config(expander->error, section, NULL, "takes the expansion past %d MiB of text; use fewer repetitions",
                       EXPANSION_MAX_BYTES >> 20);
}

static char *evaluate(Expander *expander, const Scope *scope, const ConfigSection *section, const ConfigEntry *entry) {
    char *text = scope->literal ? allocated_or_fail(strdup(entry->value), expander->error)
                                : expression_evaluate(entry->value, &scope->bindings, expander->error);
    if (text ? count_bytes(expander, scope, section, strlen(entry->value) + strlen(text))
             : fail_in_value(expander, section, entry))
        return text;
    free(text);
    return NULL;
}

// `number` stays as it is without the key.
static bool evaluate_number(Expander *expander, const Scope *scope, const ConfigSection *section, const char *key,
                            double *number) {
    const ConfigEntry *entry = config_entry(section, key);
    return !entry || expression_number(entry->value, &scope->bindings, number, expander->error) ||
           fail_in_value(expander, section, entry);
}

static void set_number(Scope *scope, size_t place, const char *name, size_t number) {
    snprintf(scope->numbers[place], sizeof scope->numbers[place], "%zu", number);
    scope->variables[place] = (Variable){name, scope->numbers[place]};
}

static void set_input_shape(Expander *expander, Scope *scope, Shape shape) {
    set_number(scope, CHANNELS, "channels", shape.c);
    set_number(scope, HEIGHT, "height", shape.h);
    set_number(scope, WIDTH, "width", shape.w);
    scope->bindings =
        (Bindings){.variables = scope->variables, .count = FIRST_PARAMETER, .bytes_read = &expander->bytes};
}

// Of 0 repetitions, if nothing is repeated.
static void set_repetition(Scope *scope, size_t repetition, size_t repetitions) {
    set_number(scope, INDEX, repetitions ? "index" : NULL, repetition);
    scope->bindings.repetition = repetition;
    scope->bindings.repetitions = repetitions;
}

// A block sees its own layers, those that its variables name, and the data. With a NULL scope, names are the net's.
static Output find_output(const Expander *expander, const Scope *scope, const char *name) {
    const bool in_block = scope && scope->block;
    const Variable *variable = in_block ? expression_lone_variable(name, &scope->bindings) : NULL;
    if (variable)
        return scope->layers[variable - scope->variables];
    char whole[CONFIG_MAX_NAME + 1];
    if (snprintf(whole, sizeof whole, "%s%s%s", in_block ? scope->name : "", in_block ? "." : "", name) >
        CONFIG_MAX_NAME)
        return (Output){0};
    const size_t number = key_table_find(&expander->names, instance_key(whole));
    if (number != KEY_ABSENT)
        return expander->outputs[number];
    return strcasecmp(name, "data") == 0 ? expander->data : (Output){0};
}

static bool add_name(Expander *expander, const ConfigSection *section, Output output) {
    const size_t count = expander->names.count;
    if (count == EXPANSION_MAX_NAMES)
        return fail_config(expander->error, section, NULL,
                           "takes the expansion past %d layers, blocks and repetitions; use fewer",
                           EXPANSION_MAX_NAMES);
    const size_t number = key_table_add(&expander->names, instance_key(section->name));
    if (number == KEY_ABSENT)
        return fail_memory(expander->error);
    expander->outputs[number] = output;
    return number == count ||
           fail_config(expander->error, section, NULL,
                       "is made twice once blocks are expanded; rename one section, or to change the other's layer, "
                       "give no `type`");
}

// A change is written outside all blocks, so it names layers as the net does.
static const Scope *scope_of_names(const Scope *scope, const Instance *instance, const char *key) {
    return scope->block && !config_entry(instance->change, key) ? scope : NULL;
}

// What the section reads, if that is one layer.
static Output lone_input(const Expander *expander, const Scope *scope, const Instance *instance, Output previous) {
    const char *name = config_value(&instance->section, "input");
    return name ? find_output(expander, scope_of_names(scope, instance, "input"), name) : previous;
}

static bool fail_unknown_name(const Expander *expander, const Scope *scope, const ConfigSection *section,
                              const char *key, const char *name) {
    const Variable *variable = scope ? expression_lone_variable(name, &scope->bindings) : NULL;
    if (variable)
        return fail_config(expander->error, section, key,
                           "%s is `%.200s`, which names no earlier layer where it is written; give it one", name,
                           variable->text);
    return fail_config(expander->error, section, key, "`%s` names `%.200s`, which is no earlier layer%s", key, name,
                       scope ? " of this block; name one, or $input, or pass an outer layer as a parameter"
                             : "; name a section above this one");
}

// Outside blocks, the layer refuses an unknown name itself. A `target` need not be a layer.
static bool print_name(const Expander *expander, const Scope *names, const ConfigSection *section, const char *name,
                       bool is_input, FILE *out) {
    const Variable *variable = names ? expression_lone_variable(name, &names->bindings) : NULL;
    const char *layer = find_output(expander, names, name).layer;
    fputs(layer ? layer : variable ? variable->text : name, out);
    return layer || !names || !is_input || fail_unknown_name(expander, names, section, "input", name);
}

// The names of `input` or `target` as the expansion has them.
static char *translate_names(Expander *expander, const Scope *scope, const Instance *instance,
                             const ConfigEntry *entry) {
    const Scope *names = scope_of_names(scope, instance, entry->key);
    const bool is_input = strcmp(entry->key, "input") == 0;
    char *text = NULL;
    size_t size = 0;
    FILE *out = allocated_or_fail(open_memstream(&text, &size), expander->error);
    if (!out)
        return NULL;
    bool ok = is_input || print_name(expander, names, &instance->section, entry->value, false, out);
    for (const char *rest = entry->value; ok && is_input && rest;) {
        char *name = allocated_or_fail(value_list_next(&rest, false), expander->error);
        ok = name && print_name(expander, names, &instance->section, name, true, out);
        fputs(rest ? ", " : "", out);
        free(name);
    }
    text = memstream_finish(out, &text);
    if (ok && allocated_or_fail(text, expander->error) &&
        count_bytes(expander, scope, &instance->section, strlen(text)))
        return text;
    free(text);
    return NULL;
}

// A `size` is a name, unless it reads as a height and width.
static char *translate_size(Expander *expander, const Scope *scope, const Instance *instance,
                            const ConfigEntry *entry) {
    static const Option sides = {.name = "size", .kind = OPTION_PAIR};
    char *text = evaluate(expander, scope, &instance->section, entry);
    if (!text || option_parse_value(&sides, text, &(Pair){0}, &(Error){0}))
        return text;
    const Scope *names = scope_of_names(scope, instance, entry->key);
    const bool is_variable = names && expression_lone_variable(entry->value, &names->bindings);
    const char *layer = find_output(expander, names, is_variable ? entry->value : text).layer;
    if (!layer && (!names || isdigit((unsigned char)*text))) // the layer refuses it
        return text;
    if (!layer)
        (void)fail_unknown_name(expander, names, &instance->section, "size", is_variable ? entry->value : text);
    free(text);
    return layer ? allocated_or_fail(strdup(layer), expander->error) : NULL;
}

static char *translate_value(Expander *expander, const Scope *scope, const Instance *instance,
                             const ConfigEntry *entry) {
    if (strcmp(entry->key, "input") == 0 || strcmp(entry->key, "target") == 0)
        return translate_names(expander, scope, instance, entry);
    if (strcmp(entry->key, "size") == 0)
        return translate_size(expander, scope, instance, entry);
    return evaluate(expander, scope, &instance->section, entry);
}

static bool add_layer(Expander *expander, const Scope *scope, const Instance *instance, Output *previous) {
    const ConfigSection *model = &instance->section;
    ConfigSection *layer = config_add_section(expander->flat, model, expander->error);
    if (!layer)
        return false;
    layer->file = model->file;
    for (const ConfigEntry *entry = model->entries; entry < model->entries + model->entry_count; entry++) {
        if (strcmp(entry->key, "when") == 0)
            continue;
        ConfigEntry result = *entry;
        result.value = translate_value(expander, scope, instance, entry);
        const bool ok =
            result.value && (config_put(layer, &result, expander->error) || fail_in_value(expander, model, entry));
        free(result.value);
        if (!ok)
            return false;
    }
    const ConfigEntry input = {"input", (char *)previous->layer, model->line, model->included};
    if (!config_entry(layer, "input") && previous->layer != expander->last.layer &&
        !config_put(layer, &input, expander->error))
        return fail_in_value(expander, model, &input);
    Output output = {.layer = layer->name};
    if (!add_name(expander, model, output) ||
        !expander->finder.add(expander->finder.context, layer, &output.shape, expander->error))
        return false;
    expander->outputs[expander->names.count - 1] = output;
    if (shape_size(output.shape))
        *previous = expander->last = output;
    return true;
}

// "used at FILE:LINE", with the first key that another file or a flag has changed there, and then the outer uses.
static void describe_use(Scope *scope, const ConfigSection *use) {
    const ConfigEntry *changed = use->entries;
    while (changed < use->entries + use->entry_count && changed->line && changed->included == use->included)
        changed++;
    char *text = scope->uses;
    const size_t size = sizeof scope->uses;
    if (use->line)
        snprintf(text, size, "used at %s:%zu", config_file_of(use), use->line);
    else
        snprintf(text, size, "used by a flag");
    if (changed < use->entries + use->entry_count && use->line && changed->line)
        snprintf(text + strlen(text), size - strlen(text), " and %s:%zu",
                 changed->included ? changed->included : use->file, changed->line);
    else if (changed < use->entries + use->entry_count && use->line)
        snprintf(text + strlen(text), size - strlen(text), " with a flag's `%s`", changed->key);
    if (use->uses)
        snprintf(text + strlen(text), size - strlen(text), ", %s", use->uses);
}

// A value that the use gives is evaluated outside the block, and a default inside it.
static bool bind_parameters(Expander *expander, Scope *scope, const Instance *use) {
    const BlockDefinition *block = scope->block;
    ConfigSection defaults = *block->section;
    defaults.entries = block->parameters.entries;
    defaults.entry_count = block->parameters.entry_count;
    defaults.uses = scope->uses;
    for (size_t i = 0; i < defaults.entry_count; i++) {
        const ConfigEntry *preset = &defaults.entries[i];
        const ConfigEntry *given = config_entry(&use->section, preset->key);
        if (!given && !*preset->value)
            return fail_config(expander->error, &defaults, preset->key, "needs `%s`; add it to [%s]", preset->key,
                               use->name);
        const Scope *source = given ? scope->outer : scope;
        const ConfigEntry *entry = given ? given : preset;
        char *text = evaluate(expander, source, given ? &use->section : &defaults, entry);
        if (!text)
            return false;
        const bool passes_on = source->block && expression_lone_variable(entry->value, &source->bindings);
        const Scope *names = given && !passes_on ? scope_of_names(source, use, entry->key) : source;
        scope->layers[scope->bindings.count] = find_output(expander, names, passes_on ? entry->value : text);
        scope->variables[scope->bindings.count++] = (Variable){preset->key, text};
    }
    return true;
}

static bool check_nesting(const Expander *expander, const Scope *outer, const BlockDefinition *block,
                          const ConfigSection *use) {
    size_t depth = 0;
    for (; outer->block; outer = outer->outer, depth++)
        if (outer->block == block)
            return fail_config(expander->error, use, "type", "uses the block `%s` inside itself; break the circle",
                               block->section->name);
    return depth < EXPANSION_MAX_DEPTH ||
           fail_config(expander->error, use, "type", "nests blocks over %d deep; use fewer", EXPANSION_MAX_DEPTH);
}

static bool expand_block(Expander *expander, const Scope *outer, const Instance *use, const BlockDefinition *block,
                         Output *previous) {
    const Output input = lone_input(expander, outer, use, *previous);
    const char *input_name = config_value(&use->section, "input");
    if (!input.layer && strchr(input_name, ','))
        return fail_config(expander->error, &use->section, "input",
                           "a block takes one input; join them first, or pass the others as parameters");
    if (!input.layer)
        return fail_unknown_name(expander, scope_of_names(outer, use, "input"), &use->section, "input", input_name);
    if (!check_nesting(expander, outer, block, &use->section) ||
        !block_check_keys(block, &use->section, placing_keys, expander->error))
        return false;
    Scope scope = {.outer = outer, .block = block, .name = use->name};
    describe_use(&scope, &use->section);
    set_input_shape(expander, &scope, input.shape);
    set_number(&scope, EARLIER, "earlier", expander->use_counts[block - expander->blocks.items]++);
    scope.variables[INPUT] = (Variable){"input", (char *)input.layer};
    *previous = scope.layers[INPUT] = input;
    bool ok = bind_parameters(expander, &scope, use);
    for (size_t i = 0; ok && i < expander->written->section_count; i++) {
        if (expander->blocks.owners[i] != block || &expander->written->sections[i] == block->section)
            continue;
        ConfigSection member = expander->written->sections[i];
        member.uses = scope.uses;
        Instance instance;
        ok = instance_start(&instance, &member, use->name, member.name + strlen(block->section->name) + 1,
                            expander->error) &&
             expand(expander, &scope, &instance, previous);
    }
    for (size_t i = FIRST_PARAMETER; i < scope.bindings.count; i++)
        free(scope.variables[i].text);
    return ok && add_name(expander, &use->section, *previous);
}

// `input` and `stride` are the first repetition's, unless the stride says how it varies.
static bool expand_repeat(Expander *expander, Scope *scope, const Instance *whole, size_t count, Output *previous) {
    const Bindings before = scope->bindings;
    for (size_t i = 0; i < count; i++) {
        char number[24];
        snprintf(number, sizeof number, "%zu", i);
        Instance instance;
        if (!instance_start(&instance, &whole->section, whole->name, number, expander->error))
            return false;
        instance.change = whole->change;
        instance_drop_key(&instance, "repeat");
        instance_drop_key(&instance, "when");
        if (i > 0)
            instance_drop_key(&instance, "input");
        const ConfigEntry *stride = config_entry(&instance.section, "stride");
        if (i > 0 && stride && !expression_varies(stride->value))
            instance.entries[stride - instance.entries].value = "1";
        set_repetition(scope, i, count);
        if (!expand(expander, scope, &instance, previous))
            return false;
    }
    set_repetition(scope, before.repetition, before.repetitions);
    return add_name(expander, &whole->section, *previous);
}

static bool expand(Expander *expander, Scope *scope, Instance *instance, Output *previous) {
    const ConfigSection *section = &instance->section;
    if (!changes_apply(&expander->changes, instance, expander->error))
        return false;
    size_t bytes = strlen(section->name);
    for (size_t i = 0; i < section->entry_count; i++)
        bytes += strlen(section->entries[i].key) + strlen(section->entries[i].value);
    double present = 1;
    double count = 1;
    if (!count_bytes(expander, scope, section, bytes) || !evaluate_number(expander, scope, section, "when", &present) ||
        (present != 0 && !evaluate_number(expander, scope, section, "repeat", &count)))
        return false;
    if (count < 0 || count > EXPANSION_MAX_REPEAT || count != floor(count))
        return fail_config(expander->error, section, "repeat", "`repeat` is %.12g; give a whole number from 0 to %d",
                           count, EXPANSION_MAX_REPEAT);
    if (present == 0 || count == 0) {
        const Output input = lone_input(expander, scope, instance, *previous);
        const char *name = config_value(section, "input");
        if (!input.layer && !strchr(name, ',') && *name != '$')
            return fail_unknown_name(expander, scope_of_names(scope, instance, "input"), section, "input", name);
        if (input.layer)
            *previous = input;
        return add_name(expander, section, *previous);
    }
    if (config_entry(section, "repeat"))
        return expand_repeat(expander, scope, instance, (size_t)count, previous);
    const ConfigEntry *entry = config_entry(section, "type");
    char *type = entry ? evaluate(expander, scope, section, entry) : NULL;
    if (entry && !type)
        return false;
    const BlockDefinition *block = type ? blocks_named(&expander->blocks, type) : NULL;
    free(type);
    return block ? expand_block(expander, scope, instance, block, previous)
                 : add_layer(expander, scope, instance, previous);
}

static bool expand_net(Expander *expander) {
    Scope scope = {0};
    Output previous = expander->data;
    for (size_t i = 0; i < expander->written->section_count; i++) {
        const ConfigSection *section = &expander->written->sections[i];
        const char *type = config_value(section, "type");
        if (!config_is_layer(section) || expander->blocks.owners[i] || !type)
            continue;
        Instance instance;
        if (!instance_start(&instance, section, NULL, section->name, expander->error))
            return false;
        const Output input = lone_input(expander, &scope, &instance, previous);
        set_input_shape(expander, &scope, input.layer ? input.shape : previous.shape);
        scope.literal = !blocks_named(&expander->blocks, type) && !has_repeat_or_when(section);
        if (!expand(expander, &scope, &instance, &previous))
            return false;
    }
    return true;
}

bool expansion_append(Config *flat, const Config *written, Shape input, ShapeFinder finder, Error *error) {
    Expander expander = {.flat = flat,
                         .written = written,
                         .finder = finder,
                         .data = {"data", input},
                         .outputs = calloc(EXPANSION_MAX_NAMES, sizeof(Output)),
                         .error = error};
    expander.last = expander.data;
    const bool ok = (expander.outputs || fail_memory(error)) && blocks_find(&expander.blocks, written, error) &&
                    changes_find(&expander.changes, written, &expander.blocks, error) && expand_net(&expander) &&
                    changes_check_applied(&expander.changes, flat, error);
    blocks_free(&expander.blocks);
    key_table_free(&expander.names);
    changes_free(&expander.changes);
    free(expander.outputs);
    return ok;
}
