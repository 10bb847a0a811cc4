#include "data/sources/set_names.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

static bool has_word(const char *name, const char *const *words) {
    for (; *words; words++)
        for (const char *at = name; (at = strcasestr(at, *words)); at++)
            if ((at == name || !isalpha((unsigned char)at[-1])) && !islower((unsigned char)at[strlen(*words)]))
                return true;
    return false;
}

SetRole set_role_of_name(const char *name) {
    if (has_word(name, (const char *const[]){"train", "training", NULL}))
        return SET_ROLE_TRAINING;
    if (has_word(name, (const char *const[]){"val", "valid", "validation", "dev", "eval", NULL}))
        return SET_ROLE_VALIDATION;
    return has_word(name, (const char *const[]){"test", "testing", "t10k", NULL}) ? SET_ROLE_TEST : SET_ROLE_NONE;
}
