#include "gpu/library_choice.h"

#include "gpu/probe.h"
#include "gpu/python.h"
#include "gpu/search.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const Description *description;
    Platform platform;
    GpuLibrary *library;
    int cuda;         // the major version that this pass is for
    bool insists;     // the first copy that opens ends the search, usable or not
    const char *path; // of the copy in hand
    bool loaded;
    Error *reason; // against the first copy that was refused; an empty message until then
} Choice;

static const char *name_for(FileNames names, int cuda) {
    return cuda == 12 ? names.cuda12 : names.cuda13;
}

// Offers the files beside the one that `path` leads to. Loading those by their paths keeps the library from finding
// another copy's on LD_LIBRARY_PATH, which comes before its own folder.
static void search_beside(const char *path, const Search *search) {
    char folder[PATH_MAX];
    if (!search->file || !realpath(path, folder))
        return;
    *strrchr(folder, '/') = '\0';
    search_folder(search, folder);
}

typedef struct {
    void *core, *main;
    const char *fault; // from dlerror
} Handles;

static bool open_core(const char *path, void *context) {
    Handles *handles = context;
    handles->core = dlopen(path, RTLD_NOW);
    handles->fault = handles->core ? NULL : dlerror();
    return true;
}

// The library itself reports a part that it needs and cannot load.
static bool open_part(const char *path, void *context) {
    (void)context;
    (void)dlopen(path, RTLD_NOW);
    return false;
}

static bool open_copy(const Choice *choice, Handles *handles, Error *error) {
    search_beside(choice->path, &(Search){name_for(choice->description->core, choice->cuda), open_core, handles});
    if (!handles->fault && !(handles->main = dlopen(choice->path, RTLD_NOW)))
        handles->fault = dlerror();
    return handles->main || fail_machine(error, "%s does not load (%s)", choice->path, handles->fault);
}

static int cuda_of_copy(const Choice *choice, void *handle) {
    const void *address = choice->description->cuda_query ? dlsym(handle, choice->description->cuda_query) : NULL;
    size_t (*query)(void) = NULL;
    memcpy(&query, &address, sizeof query);
    return query ? (int)(query() / 1000) : choice->cuda;
}

static bool start_copy(const Choice *choice, void *handle, Error *error) {
    const Description *description = choice->description;
    GpuLibrary *library = choice->library;
    for (const Symbol *symbol = description->symbols; symbol->name; symbol++) {
        void *address = dlsym(handle, symbol->name);
        if (!address)
            return fail_machine(error, "%s lacks %s; install a newer version", choice->path, symbol->name);
        memcpy(symbol->slot, &address, sizeof address);
    }
    if (!description->start(library, error))
        return description->of_driver ? false : fail_within(error, "%s", choice->path);
    const int cuda = cuda_of_copy(choice, handle);
    if (cuda > choice->platform.newest)
        return fail_machine(error, "%s is for CUDA %d, which the driver does not serve", choice->path, cuda);
    if (cuda != choice->cuda && !choice->insists)
        return fail_machine(error, "%s is for CUDA %d", choice->path, cuda);
    if (cuda == choice->platform.built)
        snprintf(library->detail, sizeof library->detail, "%s", choice->path);
    else
        snprintf(library->detail, sizeof library->detail, "%s, for CUDA %d", choice->path, cuda);
    return true;
}

static bool open_and_start(void *context, Error *error) {
    const Choice *choice = context;
    Handles handles = {0};
    return open_copy(choice, &handles, error) && start_copy(choice, handles.main, error);
}

static bool is_worth_loading(Choice *choice, Error *error) {
    if (choice->insists || !choice->description->stays)
        return true;
    const ProbeOutcome outcome = probe_in_child(open_and_start, choice, error);
    if (outcome == PROBE_CRASHED)
        return fail_machine(error, "%s crashes or hangs when asked for its version", choice->path);
    return outcome != PROBE_FAILED;
}

static bool take_copy(const char *path, void *context) {
    Choice *choice = context;
    choice->path = path;
    Handles handles = {0};
    Error error;
    const bool opened = is_worth_loading(choice, &error) && open_copy(choice, &handles, &error);
    choice->loaded = opened && start_copy(choice, handles.main, &error);
    if (choice->loaded) {
        for (const char *const *part = choice->description->parts; choice->platform.has_card && part && *part; part++)
            search_beside(path, &(Search){*part, open_part, NULL});
        return true;
    }
    const bool final = opened && (choice->insists || choice->description->stays);
    if (final || !choice->reason->message[0])
        *choice->reason = error;
    if (!final && handles.main)
        dlclose(handles.main);
    if (!final && handles.core)
        dlclose(handles.core);
    return final;
}

// Only opening a file shows which copy the system's path gives. That loads none of cuDNN's parts yet.
static bool search_system(const char *file, Choice *choice) {
    void *handle = dlopen(file, RTLD_NOW);
    if (!handle) {
        const char *fault = dlerror();
        const bool absent = strncmp(fault, file, strlen(file)) == 0 && strstr(fault, "cannot open shared object");
        if (!absent && !choice->reason->message[0])
            error_set(choice->reason, STATUS_MACHINE, "%s does not load (%s)", file, fault);
        return false;
    }
    const struct link_map *map = NULL;
    const bool taken = take_copy(dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : file, choice);
    dlclose(handle);
    return taken;
}

static bool may_ask_python(const Choice *choice) {
    return choice->platform.has_card && !choice->description->of_driver;
}

static bool search_for(Choice *choice, int cuda) {
    const Search search = {name_for(choice->description->file, cuda), take_copy, choice};
    choice->cuda = cuda;
    choice->insists = true;
    if (search_named(&search))
        return true;
    choice->insists = choice->description->of_driver;
    return search_system(search.file, choice) || search_installed(&search) ||
           (may_ask_python(choice) && search_python(&search));
}

bool load_library(const Description *description, Platform platform, GpuLibrary *library, Error *error) {
    Error reason = {0};
    Choice choice = {.description = description, .platform = platform, .library = library, .reason = &reason};
    const FileNames file = description->file;
    const bool versions_differ = description->cuda_query || strcmp(file.cuda12, file.cuda13) != 0;
    const int other = platform.built == 12 ? 13 : 12;
    if (search_for(&choice, platform.built) ||
        (versions_differ && other <= platform.newest && search_for(&choice, other)))
        return choice.loaded || fail_machine(error, "%s", reason.message);
    if (!reason.message[0])
        error_set(&reason, STATUS_MACHINE, "%s was not found", name_for(file, platform.built));
    const char *problem = may_ask_python(&choice) ? python_places()->problem : NULL;
    return fail_machine(error, "%s%s%s; %s", reason.message, problem ? ", and " : "", problem ? problem : "",
                        description->remedy);
}
