// The files of configs/ and configs/parts/, which the build puts into the program.
#pragma once

typedef struct {
    const char *name; // without folder and ending
    const char *text;
} ShippedConfig;

// Ends with a zeroed one.
extern const ShippedConfig shipped_configs[];
