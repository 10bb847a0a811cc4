#include "interop/onnx/names.h"

#include "base/text.h"
#include "interop/onnx/parameters.h"

#include <ctype.h>
#include <strings.h>

enum { MAX_PATH_BYTES = 1024 };

// The length of the letter that the text starts with, or 0 if that is no UTF-8 or could be taken for white space.
static size_t letter_length(const char *text, size_t length) {
    const unsigned char first = (unsigned char)*text;
    if (first < 0x80)
        return isalnum(first) || strchr("._-/", first);
    const size_t size = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
    const bool punctuation =
        first == 0xc2 || first == 0xe2 || first == 0xef || (first == 0xe3 && length > 1 && text[1] == '\x80');
    return size <= length && !punctuation && text_is_utf8(text, size) ? size : 0;
}

static PlainName plain_name(const char *text, size_t length) {
    PlainName name = {""};
    for (size_t at = 0, size; at < length && at + 4 < sizeof name.text; at += max_size(size, 1)) {
        size = letter_length(text + at, length - at);
        memcpy(name.text + at, size ? text + at : "_", max_size(size, 1));
    }
    return name;
}

PlainName plain_text(const char *text) {
    return plain_name(text, strlen(text));
}

// PyTorch's older exporter names a node "/layer1/layer1.0/conv1/Conv", and others name theirs likewise.
static PlainName path_of_name(const char *name) {
    char path[MAX_PATH_BYTES] = "";
    const char *before = "";
    size_t before_length = 0, used = 0;
    for (const char *part = name, *end; (end = strchr(part, '/')) && end - name < MAX_PATH_BYTES / 2; part = end + 1) {
        const size_t length = (size_t)(end - part);
        const bool repeats = before_length && length > before_length && part[before_length] == '.' &&
                             strncmp(part, before, before_length) == 0;
        const size_t skipped = repeats ? before_length + 1 : 0;
        if (length && strncmp(part, "StatefulPartitionedCall/", length + 1) != 0)
            used += (size_t)snprintf(path + used, sizeof path - used, "%s%.*s", used ? "." : "",
                                     (int)(length - skipped), part + skipped);
        before = part;
        before_length = length;
    }
    return plain_text(path);
}

// The module that a node lies in, or "". Scopes read "['', 'layer1', 'layer1.0', 'relu']", where the last is the node.
static PlainName module_of(const OnnxNode *node) {
    const char *end = NULL, *start = NULL;
    for (const char *at = node->scopes; (at = strstr(at, "', '")); at += strlen("', '")) {
        start = end ? end + strlen("', '") : at;
        end = at;
    }
    if (end)
        return plain_name(start, (size_t)(end - start));
    return !strchr(node->name, '[') ? path_of_name(node->name) : (PlainName){""};
}

// "conv1" of "conv1.weight", "conv1_weights" or "conv1.w_0"; "" if the tensor's name has no such ending.
static PlainName owner_of(const char *name) {
    static const char *const words[] = {"weight", "weights", "w", "kernel", "gamma", "scale", "bias", "running"};
    for (size_t at = strnlen(name, MAX_PATH_BYTES); !name_is_made_up(name) && at-- > 1;)
        for (size_t i = 0; strchr("._/", name[at]) && i < LENGTH(words); i++) {
            const size_t length = strlen(words[i]);
            if (strncasecmp(name + at + 1, words[i], length) == 0 && !isalnum((unsigned char)name[at + 1 + length]))
                return plain_name(name, at);
        }
    return (PlainName){""};
}

static const Constant *first_tensor(const Draft *layer) {
    for (size_t i = 0; i < DRAFT_TENSORS; i++)
        if (layer->tensors[i])
            return layer->tensors[i];
    return NULL;
}

bool has_bare_name(const Draft *layer) {
    if (layer->kind != DRAFT_SCALE || layer->fixed)
        return false;
    const char *name = first_tensor(layer)->name, *last = strrchr(name, '.');
    if (!last)
        return first_tensor(layer)->declared;
    return isalpha((unsigned char)last[1]) && !name_is_made_up(name) && strcmp(last, ".weight") != 0 &&
           strcmp(last, ".bias") != 0 && strncmp(last, ".w_", 3) != 0 && strncmp(last, ".b_", 3) != 0;
}

typedef struct {
    Importer *importer;
    KeyTable tensors; // how many layers use each
    KeyTable modules; // how many layers lie in each, or in one inside it
    KeyTable taken;   // how often each name was asked for
} Naming;

static size_t *counter(Naming *naming, KeyTable *table, const char *name, size_t length) {
    static size_t after_failure;
    size_t *count = importer_entry(naming->importer, table, name, length, sizeof *count);
    after_failure = 0;
    return count ? count : &after_failure;
}

static size_t *count_of(Naming *naming, KeyTable *table, const char *name) {
    return counter(naming, table, name, strnlen(name, MAX_PATH_BYTES));
}

static void count_uses(Naming *naming, const Draft *layer) {
    for (size_t i = 0; i < DRAFT_TENSORS; i++)
        if (layer->tensors[i])
            ++*count_of(naming, &naming->tensors, layer->tensors[i]->name);
    const PlainName module = module_of(layer->node);
    for (size_t end = 1; end <= strlen(module.text); end++)
        if (module.text[end] == '.' || !module.text[end])
            ++*counter(naming, &naming->modules, module.text, end);
}

// A node's own name, unless that only repeats its operator, as "Conv_12", "p2o.Add.3" and "node_add_1" do.
static PlainName own_name(const OnnxNode *node) {
    const char *const starts[] = {node->operation, "p2o.", "node_"};
    for (size_t i = 0; i < LENGTH(starts); i++)
        if (strncmp(node->name, starts[i], strlen(starts[i])) == 0)
            return (PlainName){""};
    const PlainName name = plain_name(node->name, strcspn(node->name, "["));
    return *node->scopes || strchr(name.text, '/') || name_is_made_up(name.text) ? (PlainName){""} : name;
}

static const char *wanted_name(Naming *naming, const Draft *layer) {
    Importer *importer = naming->importer;
    const PlainName module = module_of(layer->node);
    // An exporter may give one tensor to all layers that have equal ones, and then its name suits only one of them.
    if (has_bare_name(layer)) {
        const PlainName name = plain_text(first_tensor(layer)->name);
        const char *last = strrchr(name.text, '.');
        return last && *module.text && *count_of(naming, &naming->tensors, first_tensor(layer)->name) > 1
                   ? importer_print(importer, "%s%.16s", module.text, last)
                   : importer_print(importer, "%s", name.text);
    }
    for (size_t i = 0; i < DRAFT_TENSORS; i++) {
        const PlainName owner = owner_of(layer->tensors[i] ? layer->tensors[i]->name : "");
        if (*owner.text && (!*module.text || *count_of(naming, &naming->tensors, layer->tensors[i]->name) == 1))
            return importer_print(importer, "%s", owner.text);
    }
    if (*module.text && *count_of(naming, &naming->modules, module.text) == 1)
        return importer_print(importer, "%s", module.text);
    if (*module.text)
        return importer_print(importer, "%s.%s", module.text, draft_type(layer));
    const PlainName own = own_name(layer->node);
    return importer_print(importer, "%s", *own.text ? own.text : draft_type(layer));
}

// A section also takes the names of its activation and its tensors.
static bool claim(Naming *naming, const Draft *layer, const char *name) {
    const char *const endings[] = {
        activation_name(layer->activation), "weight", "bias", "running_mean", "running_var", "gain"};
    char full[sizeof(PlainName) + 64];
    for (size_t pass = 0; pass < 2; pass++)
        for (size_t i = 0; i <= LENGTH(endings); i++) {
            const bool has =
                i == 0 || (i == 1 ? layer->activation.kind != ACTIVATION_NONE : layer->tensors[i - 2] != NULL);
            snprintf(full, sizeof full, "%s%s%s", name, i ? "." : "", i ? endings[i - 1] : "");
            size_t *count = has ? count_of(naming, &naming->taken, full) : NULL;
            if (count && pass == 0 && *count)
                return false;
            if (count && pass == 1)
                *count = 1;
        }
    return true;
}

static const char *unique_name(Naming *naming, const Draft *layer) {
    const char *wanted = wanted_name(naming, layer);
    if (wanted && net_name_is_reserved(wanted))
        wanted = importer_print(naming->importer, "model.%s", wanted);
    const char *name = wanted;
    while (name && !claim(naming, layer, name))
        name = importer_print(naming->importer, "%s_%zu", wanted, ++*count_of(naming, &naming->taken, wanted));
    return name;
}

bool names_assign(Importer *importer, Draft *const *layers, size_t count) {
    Naming naming = {.importer = importer};
    static const char *const reserved[] = {LOSS_SECTION, ACCURACY_SECTION, IOU_SECTION, "__metadata__"};
    for (size_t i = 0; i < LENGTH(reserved); i++)
        *count_of(&naming, &naming.taken, reserved[i]) = 1;
    layers[0]->name = "data";
    for (size_t i = 1; i < count; i++)
        count_uses(&naming, layers[i]);
    // Layers with tensors choose first, since their names matter most.
    for (size_t pass = 0; pass < 2; pass++)
        for (size_t i = 1; i < count; i++)
            if ((first_tensor(layers[i]) != NULL) == (pass == 0))
                layers[i]->name = unique_name(&naming, layers[i]);
    key_table_free(&naming.tensors);
    key_table_free(&naming.modules);
    key_table_free(&naming.taken);
    return !importer->failed;
}
