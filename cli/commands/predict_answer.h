// Which layer is read, and what its values stand for.
#pragma once

#include "trainer/session.h"

typedef enum {
    ANSWER_ONE_CLASS,       // a probability for each class, of which the likeliest is the answer
    ANSWER_SEVERAL_CLASSES, // the same, but each class is present or not
    ANSWER_NUMBERS,         // named quantities, in their own units
    ANSWER_VALUES,          // the layer's output as it is
} AnswerKind;

// Start from a zeroed one, and call answer_free whatever happened.
typedef struct {
    const Data *data;
    size_t layer, layer_width;
    AnswerKind kind;
    Link link;        // from the layer's values to probabilities
    bool binary;      // the layer has one value, for class 1 against class 0
    double threshold; // of the probability at which such a class, or one of several, is the answer
    size_t width;     // of `scores`

    // Of the last answer_take.
    double *scores;
    size_t *ranking; // of classes: the likeliest first, and of equals the lower
} Prediction;

// `layer_name` is that of --layer, or NULL for the net's output.
bool answer_open(Prediction *answer, const Session *session, const char *layer_name, Error *error);
// From one record's output of the layer. False if that is not finite.
bool answer_take(Prediction *answer, const float *values);
// Whether the class is the answer, or one of several. It is so in a test too.
bool answer_chooses(const Prediction *answer, size_t label);
void answer_free(Prediction *answer);

static inline bool answer_has_classes(const Prediction *answer) {
    return answer->kind == ANSWER_ONE_CLASS || answer->kind == ANSWER_SEVERAL_CLASSES;
}
