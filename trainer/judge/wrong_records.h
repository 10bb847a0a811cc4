// The records that a test got most wrong.
#pragma once

#include "base/bytes.h"
#include "net/set_metric.h"

// With TASK_NUMBERS there is one for each number of a record that is not met exactly.
typedef struct {
    uint64_t record; // its number in the test set, from 0
    // The probability that the net gave its wrong answer, or for numbers the absolute error in standard
    // deviations, so that targets in different units compare.
    double size;
    // For one class: the two class numbers. For several: 0 or 1, of the class that it is surest and wrong about. For
    // numbers: in their own units.
    double label, prediction;
    size_t column;              // for several classes and for numbers: which one that is
    char *labels, *predictions; // for several classes: all their names, parted by ";". Otherwise NULL
} WrongRecord;

// Set `most`, and zero the rest. It never holds more than twice that many.
typedef struct {
    size_t most;
    Bytes items;
    double least_size; // that can still be among the most
} WrongRecords;

// Does nothing for a right answer. False if memory ran out.
bool wrong_records_add(WrongRecords *list, const Task *task, const TestAnswer *answer, uint64_t record);
// Up to `most`: the largest size first, and of equals the earlier record. They last until the list changes.
const WrongRecord *wrong_records_sort(WrongRecords *list, size_t *count);
// Leaves it empty, and ready for more.
void wrong_records_clear(WrongRecords *list);
