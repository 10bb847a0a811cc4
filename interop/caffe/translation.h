// What the parts of the prototxt importer share.
//
// Taking a field marks it as understood, and whatever is left over is refused, so nothing is dropped unseen. The first
// failure sticks and later calls do no harm, so callers need not check each one.
#pragma once

#include "base/tensor.h"
#include "config/config.h"
#include "formats/prototxt.h"

#include <stdio.h>

typedef struct {
    Config config;
    FILE *notes;        // the comment that opens the config
    const char *source; // the imported file
    const char *folder; // of the config; absolute
    char *root;         // the folder that Caffe would be started in; absolute
    int64_t iter_size, batch_size;
    Shape input;        // a side that only the data can tell is 0
    size_t input_rank;  // Caffe's axes, with that of the batch
    bool trains;        // there is a solver or a data source, so initial values matter
    bool names_weights; // the solver does, and no layer says so yet
    bool masks;         // the label is a class for each pixel
    bool failed;
    Error *error;
} Translation;

// The place is the field's line.
void refuse(Translation *t, const TextField *place, const char *format, ...) PRINTF_LIKE(3);
void refuse_for_memory(Translation *t);
// Refuses the first field in the message, at any depth, that was not taken.
void refuse_leftovers(Translation *t, TextField *message);
// A difference from Caffe that the user should know of.
void note(Translation *t, const char *format, ...) PRINTF_LIKE(2);

// All of these accept a NULL message, and give NULL or the preset if the field is absent.
TextField *take(Translation *t, TextField *message, const char *name);
TextField *take_message(Translation *t, TextField *message, const char *name);
TextField *take_next(TextField *message, const char *name, TextField *previous);
// The nth of a repeated field.
TextField *take_nth(TextField *message, const char *name, size_t n);
const char *take_text(Translation *t, TextField *message, const char *name, const char *preset);
bool take_bool(Translation *t, TextField *message, const char *name, bool preset);
double take_real(Translation *t, TextField *message, const char *name, double preset);
// Refuses values outside `least` to INT32_MAX. A preset below `least` tells that the field is absent.
int64_t take_integer(Translation *t, TextField *message, const char *name, int64_t preset, int64_t least);
// An enum's number. `names` are in the enum's order and end with NULL.
size_t take_choice(Translation *t, TextField *message, const char *name, const char *const *names, size_t preset);
// Takes a field of which ctrain has only this value.
void take_only(Translation *t, TextField *message, const char *name, double value);
// Takes fields that change no number, with all that they hold. `names` ends with NULL.
void take_idle(TextField *message, const char *const *names);
void take_whole(TextField *field);

// The same for one of a repeated field's values.
const char *field_text(Translation *t, const TextField *field);
double field_real(Translation *t, const TextField *field);
int64_t field_integer(Translation *t, const TextField *field, int64_t least);

void put(Translation *t, const char *section, const char *key, const char *format, ...) PRINTF_LIKE(4);
// Leaves out a value that is ctrain's default.
void put_real(Translation *t, const char *section, const char *key, double value, double preset);
// Adds to a list with commas.
void put_more(Translation *t, const char *section, const char *key, const char *format, ...) PRINTF_LIKE(4);
void put_path(Translation *t, const char *section, const char *key, const char *caffe_path);
// The folder that a path in a prototxt is meant from: the first that has it of the working folder and those around
// the imported file. The caller frees it. NULL if none has it.
char *find_root(const Translation *t, const char *caffe_path);

// import_solver.c. Call it after the data layers.
void translate_solver(Translation *t, TextField *solver);

// import_data.c. Either layer may be NULL, and both may be one.
void translate_data(Translation *t, TextField *train, TextField *test);
// The same for the Python layers of a segmenter.
void translate_python_data(Translation *t, TextField *train, TextField *test);
// From the shape of an Input layer, or the net's own input fields. With `may_segment`, a second input that has the
// first one's height and width is a mask.
void translate_input(Translation *t, TextField *message, bool may_segment);

// A net and the solver's NetState for it, which may be NULL.
typedef struct {
    TextField *net, *state;
} PhaseNet;

// import_net.c. The two nets may be one, and the test net NULL. `solver` may be NULL.
void translate_net(Translation *t, TextField *solver, PhaseNet train, PhaseNet test);
