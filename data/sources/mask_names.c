// A mask's name is its image's, without the extension, plus an ending. The ending is empty, a usual word such as
// `_mask`, or any other that most of the set shares.
#include "data/sources/mask_names.h"

#include "base/file.h"

#include <ctype.h>
#include <strings.h>

#define SEPARATORS "_-. "

// Ways to compare names, which combine.
enum {
    ANY_CASE = 1,
    NO_FOLDERS = 2,
    NO_COMMON_END = 4,   // of the images: `7_sat` goes with `7_mask`
    NO_COMMON_START = 8, // of either: `image_7` goes with `mask_7`
    WAYS = 16,
};

typedef enum { FIT_NONE, FIT_STRAY, FIT_COMMON, FIT_USUAL } Fit;

static const char *const usual_words[] = {"mask",   "masks", "gt",  "seg",  "segmentation", "label",
                                          "labels", "lbl",   "ann", "anno", "annotation",   "groundtruth"};

// The bytes that are cut from each file's own name.
typedef struct {
    size_t start, end;
} Trim;

// What one mask's name says.
typedef struct {
    size_t image;    // or NO_MASK
    uint64_t ending; // a digest
    bool usual;
} Claim;

typedef struct {
    const ImageList *images, *masks;
    KeyTable stems;   // from the digest of an image's stem to the first such image
    KeyTable endings; // from the digest of an unusual ending to the number of its masks
    Claim *claims;
    Fit *fits; // of each image's mask
    MaskMatch *matches;
} Matcher;

static bool is_usual_word(const char *word, size_t length) {
    for (size_t i = 0; i < LENGTH(usual_words); i++)
        if (strlen(usual_words[i]) == length && strncasecmp(word, usual_words[i], length) == 0)
            return true;
    return false;
}

static size_t stem_length(const char *file) {
    const char *const dot = strrchr(file, '.');
    return dot ? (size_t)(dot - file) : strlen(file);
}

// Looks at no more than `length` bytes.
static bool starts_with_usual_word(const char *file, size_t length) {
    size_t letters = 0;
    while (letters < length && isalpha((unsigned char)file[letters]))
        letters++;
    return is_usual_word(file, letters);
}

bool mask_name_is_marked(const char *name) {
    const char *const file = path_name(name);
    const size_t length = stem_length(file);
    size_t last = length;
    while (last && isalpha((unsigned char)file[last - 1]))
        last--;
    return is_usual_word(file + last, length - last) || starts_with_usual_word(file, length);
}

bool mask_name_ends_with(const char *name, const char *ending) {
    const char *const file = path_name(name);
    const size_t stem = stem_length(file), length = strlen(ending);
    return path_ends_with(file, ending) || (length <= stem && strncasecmp(file + stem - length, ending, length) == 0);
}

// A separator and a word, or nnU-Net's number of the first channel.
static bool is_ending(const char *end) {
    return (strchr(SEPARATORS, *end) && isalpha((unsigned char)end[1])) || strncmp(end, "_0000.", 6) == 0;
}

// What all names start and end with, as far as that is no number and does not cut into a word.
static Trim common_trim(const ImageList *list) {
    const char *const first = path_name(image_list_name(list, 0));
    const size_t length = stem_length(first);
    Trim trim = {min_size(strcspn(first, "0123456789"), length), length};
    for (size_t i = 1; i < list->count; i++) {
        const char *const other = path_name(image_list_name(list, i));
        const size_t other_length = stem_length(other);
        Trim same = {0};
        while (same.start < min_size(trim.start, other_length) && first[same.start] == other[same.start])
            same.start++;
        while (same.end < min_size(trim.end, other_length) &&
               first[length - 1 - same.end] == other[other_length - 1 - same.end])
            same.end++;
        trim = same;
    }
    while (trim.start && isalpha((unsigned char)first[trim.start - 1]) && isalpha((unsigned char)first[trim.start]))
        trim.start--;
    while (trim.end && !is_ending(first + length - trim.end))
        trim.end--;
    return trim;
}

static PathText stem_of(const char *name, unsigned way, Trim trim) {
    const char *const file = path_name(name);
    const size_t start = way & NO_COMMON_START ? trim.start : 0;
    const size_t end = max_size(stem_length(file) - (way & NO_COMMON_END ? trim.end : 0), start);
    PathText stem;
    snprintf(stem.text, sizeof stem.text, "%.*s%.*s", way & NO_FOLDERS ? 0 : (int)(file - name), name,
             (int)(end - start), file + start);
    for (char *at = stem.text; way & ANY_CASE && *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return stem;
}

static bool note_images(Matcher *matcher, unsigned way) {
    const Trim trim = common_trim(matcher->images);
    for (size_t i = 0; i < matcher->images->count; i++) {
        const PathText stem = stem_of(image_list_name(matcher->images, i), way, trim);
        const size_t *const first =
            key_table_value(&matcher->stems, digest_bytes(0, stem.text, strlen(stem.text)), &i, sizeof i);
        if (!first)
            return false;
        matcher->matches[i] = (MaskMatch){NO_MASK, NO_MASK, *first == i ? NO_MASK : *first};
        matcher->fits[i] = FIT_NONE;
    }
    return true;
}

// The image with the longest stem that starts the mask's.
static Claim find_claim(const Matcher *matcher, const char *stem) {
    const size_t length = strlen(stem), folders = (size_t)(path_name(stem) - stem);
    for (size_t cut = length; cut > folders; cut--) {
        const size_t gap = strspn(stem + cut, SEPARATORS);
        const bool usual = cut == length || is_usual_word(stem + cut + gap, length - cut - gap);
        const size_t number = usual || gap ? key_table_find(&matcher->stems, digest_bytes(0, stem, cut)) : KEY_ABSENT;
        if (number != KEY_ABSENT)
            return (Claim){((const size_t *)matcher->stems.values.data)[number],
                           digest_bytes(0, stem + cut, length - cut), usual};
    }
    return (Claim){.image = NO_MASK};
}

static bool note_masks(Matcher *matcher, unsigned way) {
    const size_t start = common_trim(matcher->masks).start;
    const Trim trim = {.start =
                           starts_with_usual_word(path_name(image_list_name(matcher->masks, 0)), start) ? start : 0};
    for (size_t i = 0; i < matcher->masks->count; i++) {
        const Claim claim = matcher->claims[i] =
            find_claim(matcher, stem_of(image_list_name(matcher->masks, i), way, trim).text);
        if (claim.image == NO_MASK || claim.usual)
            continue;
        size_t *const count = key_table_value(&matcher->endings, claim.ending, &(size_t){0}, sizeof *count);
        if (!count)
            return false;
        ++*count;
    }
    return true;
}

static Fit fit_of(const Matcher *matcher, Claim claim) {
    if (claim.usual)
        return FIT_USUAL;
    const size_t count =
        ((const size_t *)matcher->endings.values.data)[key_table_find(&matcher->endings, claim.ending)];
    return 2 * count > min_size(matcher->images->count, matcher->masks->count) ? FIT_COMMON : FIT_STRAY;
}

// A usual ending beats the others. A common one must be alone, since `7_1` and `7_2` may each hold one object.
static void assign_masks(const Matcher *matcher) {
    for (size_t i = 0; i < matcher->masks->count; i++) {
        const size_t image = matcher->claims[i].image;
        if (image == NO_MASK)
            continue;
        MaskMatch *const match = &matcher->matches[image];
        const Fit fit = fit_of(matcher, matcher->claims[i]), before = matcher->fits[image];
        if (fit > before) {
            match->rival = fit == FIT_USUAL ? NO_MASK : match->mask;
            match->mask = i;
            matcher->fits[image] = fit;
        } else if (fit == before || before != FIT_USUAL) {
            match->rival = i;
        }
    }
}

// 2 for each image that has one mask to itself, and 1 for each that is in doubt.
static size_t score_matches(const Matcher *matcher) {
    size_t score = 0;
    for (size_t i = 0; i < matcher->images->count; i++) {
        MaskMatch *const match = &matcher->matches[i];
        if (matcher->fits[i] == FIT_STRAY)
            match->mask = match->rival = NO_MASK;
        if (match->twin != NO_MASK)
            match->mask = matcher->matches[match->twin].mask;
        if (match->mask != NO_MASK)
            score += match->rival == NO_MASK && match->twin == NO_MASK ? 2 : 1;
    }
    return score;
}

bool mask_names_match(const ImageList *images, const ImageList *masks, MaskMatch *matches) {
    Matcher matcher = {images, masks, .claims = calloc(masks->count, sizeof(Claim)),
                       .fits = calloc(images->count, sizeof(Fit)), .matches = calloc(images->count, sizeof *matches)};
    bool ok = matcher.claims && matcher.fits && matcher.matches;
    for (size_t way = 0, best = 0; ok && way < WAYS && best < 2 * images->count; way++) {
        if ((ok = note_images(&matcher, (unsigned)way) && note_masks(&matcher, (unsigned)way))) {
            assign_masks(&matcher);
            const size_t score = score_matches(&matcher);
            // Without folders, images of one name in different folders would hide that one of them lacks its mask.
            if (!way || score > best + (way & NO_FOLDERS ? best / 2 : 0) || score == 2 * images->count) {
                memcpy(matches, matcher.matches, images->count * sizeof *matches);
                best = score;
            }
        }
        key_table_free(&matcher.stems);
        key_table_free(&matcher.endings);
    }
    free(matcher.claims);
    free(matcher.fits);
    free(matcher.matches);
    return ok;
}
