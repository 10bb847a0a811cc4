// What a test shows of the net's main output: figures for each class or number, and the surest mistakes.
#pragma once

#include "layers/class_counts.h"
#include "trainer/judge/judged_images.h"
#include "trainer/judge/wrong_records.h"

enum { MAX_CONFUSION_CLASSES = 1000 };

// Of one number, over the records so far.
typedef struct {
    double absolute, squared; // sums of the errors
    double mean, spread;      // of the labels, and the sum of their squared distances from it
} NumberSums;

typedef struct {
    const Task *task;
    uint64_t records;     // that were judged: neither skipped nor ignored
    uint64_t wrong_count; // of them, with a wrong class; with masks, of their pixels
    ClassCounts *classes; // task->width of them; NULL for numbers. class_counts.h gives precision, recall and F1
    NumberSums *numbers;  // likewise; NULL for classes
    uint64_t *confusion;  // [label][prediction], for one of up to MAX_CONFUSION_CLASSES classes a record; or NULL
    size_t named_classes; // those that the data has; a net may have scores beyond them
    // Once the test is over, the surest first.
    const WrongRecord *wrong;
    size_t wrong_listed;
    WrongRecords list;
    // With masks, `classes` and `confusion` count pixels, and `images` takes the place of `wrong`. Otherwise NULL.
    const JudgedImages *images;
    uint64_t pixels; // that were judged
} Findings;

// It will list up to `most_wrong` records. The task must outlive it. Call findings_close whatever happened.
bool findings_open(Findings *findings, const Task *task, size_t named_classes, size_t most_wrong, Error *error);
bool findings_add(Findings *findings, const TestAnswer *answer, uint64_t record, Error *error);
void findings_finish(Findings *findings);
// Harmless if it is zeroed, which it is afterwards.
void findings_close(Findings *findings);

// False for a spare score: one beyond the data's named classes that was never labelled or chosen.
bool findings_has_class(const Findings *findings, size_t index);

// NaN without records, and r2 also with only one.
typedef struct {
    double mae, rmse, r2;
} NumberFigures;
NumberFigures findings_number(const Findings *findings, size_t index);
