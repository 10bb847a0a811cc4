// The distinct cells or names of a table's labels.
#pragma once

#include "data/sources/table_reader.h"

// A text, and where it was first met.
typedef struct {
    size_t start, entry, column;
} Word;

// Distinct texts in the order of their coming. Zeroed, there are none.
typedef struct {
    KeyTable words; // from a digest to its Word
    Bytes text;
} Vocabulary;

static inline uint64_t text_key(const char *text) {
    return digest_bytes(0, text, strlen(text));
}

static inline Word word_at(const Vocabulary *vocabulary, size_t index) {
    return ((const Word *)vocabulary->words.values.data)[index];
}

static inline const char *word_text(const Vocabulary *vocabulary, size_t index) {
    return (const char *)vocabulary->text.data + word_at(vocabulary, index).start;
}

static inline bool has_word(const Vocabulary *vocabulary, const char *text) {
    return key_table_find(&vocabulary->words, text_key(text)) != KEY_ABSENT;
}

// False if memory ran out.
static inline bool add_word(Vocabulary *vocabulary, const char *text, size_t entry, size_t column) {
    const size_t count = vocabulary->words.count;
    const Word word = {vocabulary->text.size, entry, column};
    return key_table_value(&vocabulary->words, text_key(text), &word, sizeof word) &&
           (vocabulary->words.count == count || bytes_append(&vocabulary->text, text, strlen(text) + 1));
}

static inline void vocabulary_free(Vocabulary *vocabulary) {
    key_table_free(&vocabulary->words);
    bytes_free(&vocabulary->text);
}
