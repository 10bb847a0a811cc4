#include "interop/caffe/graph.h"

#include "net/net.h"

#include <ctype.h>
#include <string.h>

Blob *find_blob(Graph *graph, const char *name) {
    for (size_t i = graph->blob_count; i-- > 0;)
        if (strcmp(graph->blobs[i].name, name) == 0)
            return &graph->blobs[i];
    return NULL;
}

void add_blob(Graph *graph, const TextField *top, Blob blob) {
    blob.name = field_text(graph->t, top);
    if (graph->blob_count == MAX_BLOBS)
        refuse(graph->t, top, "more than %d blobs; use a smaller net", MAX_BLOBS);
    else
        graph->blobs[graph->blob_count++] = blob;
}

static void list_mentions_in(Graph *graph, const Entry *entry, bool tops) {
    for (TextField *field = NULL; (field = prototxt_next(entry->message, tops ? "top" : "bottom", field));) {
        if (graph->mention_count == MAX_MENTIONS) {
            refuse(graph->t, field, "more than %d bottoms and tops; use a smaller net", MAX_MENTIONS);
            return;
        }
        graph->mentions[graph->mention_count++] = (Mention){entry, field_text(graph->t, field), tops};
    }
}

void list_mentions(Graph *graph) {
    for (const Entry *entry = graph->layers.entries; entry < graph->layers.entries + graph->layers.count; entry++) {
        if (!entry->phases)
            continue;
        list_mentions_in(graph, entry, false);
        list_mentions_in(graph, entry, true);
    }
}

BlobFate blob_fate(const Graph *graph, const Entry *entry, const char *name) {
    BlobFate fate = FATE_OUTPUT;
    for (const Mention *mention = graph->mentions; mention < graph->mentions + graph->mention_count; mention++) {
        if (mention->entry <= entry || strcmp(mention->name, name) != 0)
            continue;
        if (mention->is_top)
            break;
        if (mention->entry->type->role != ROLE_SILENCE)
            return FATE_READ;
        fate = FATE_SILENCED;
    }
    return fate;
}

typedef struct {
    char text[NET_MAX_NAME];
} SectionName;

static bool is_free(const Graph *graph, const char *name) {
    return *name && !net_name_is_reserved(name) && !config_section(&graph->t->config, name);
}

static SectionName name_section(const Graph *graph, const char *wanted) {
    SectionName stem, name;
    snprintf(stem.text, sizeof stem.text - 16, "%s", wanted);
    for (char *c = stem.text; *c; c++)
        if ((unsigned char)*c < 0x80 && !isalnum((unsigned char)*c) && !strchr("_-./+", *c))
            *c = '_';
    name = stem;
    for (int number = 1; !is_free(graph, name.text); number++) {
        for (char *dot; (dot = strchr(stem.text, '.'));)
            *dot = '_';
        snprintf(name.text, sizeof name.text, "%.*s_%d", NET_MAX_NAME - 16, stem.text, number);
    }
    return name;
}

const char *open_section(Graph *graph, const char *wanted) {
    const SectionName name = name_section(graph, wanted);
    put(graph->t, name.text, "type", "unknown");
    put(graph->t, name.text, "input", "%s", graph->previous);
    const ConfigSection *section = config_section(&graph->t->config, name.text);
    return section ? section->name : "";
}

static const char *section_of(const Blob *blob) {
    return blob->vector_section ? blob->vector_section : blob->section;
}

void put_inputs(Graph *graph, const char *section, Blob *const *inputs, size_t count) {
    Translation *t = graph->t;
    put(t, section, "input", "%s", section_of(inputs[0]));
    for (size_t i = 1; i < count; i++)
        put_more(t, section, "input", "%s", section_of(inputs[i]));
    if (count == 1 && strcmp(section_of(inputs[0]), graph->previous) == 0)
        config_remove(&t->config, section, "input");
    for (size_t i = 0; i < count; i++)
        inputs[i]->open = false;
}

void make_vector(Graph *graph, Blob *blob) {
    if (!blob->flattened_by || blob->vector_section)
        return;
    const char *section = open_section(graph, blob->flattened_by);
    put(graph->t, section, "type", "reshape");
    put_inputs(graph, section, &blob, 1);
    blob->vector_section = graph->previous = section;
}
