#include "gpu/loader.h"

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
} Attempt;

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

static bool open_copy(const Attempt *attempt, Handles *handles, Error *error) {
    search_beside(attempt->path, &(Search){name_for(attempt->description->core, attempt->cuda), open_core, handles});
    if (!handles->fault && !(handles->main = dlopen(attempt->path, RTLD_NOW)))
        handles->fault = dlerror();
    return handles->main || fail_machine(error, "%s does not load (%s)", attempt->path, handles->fault);
}

static int cuda_of_copy(const Attempt *attempt, void *handle) {
    const void *address = attempt->description->cuda_query ? dlsym(handle, attempt->description->cuda_query) : NULL;
    size_t (*query)(void) = NULL;
    memcpy(&query, &address, sizeof query);
    return query ? (int)(query() / 1000) : attempt->cuda;
}

static bool start_copy(const Attempt *attempt, void *handle, Error *error) {
    const Description *description = attempt->description;
    GpuLibrary *library = attempt->library;
    for (const Symbol *symbol = description->symbols; symbol->name; symbol++) {
        void *address = dlsym(handle, symbol->name);
        if (!address)
            return fail_machine(error, "%s lacks %s; install a newer version", attempt->path, symbol->name);
        memcpy(symbol->slot, &address, sizeof address);
    }
    if (!description->start(library, error))
        return description->of_driver ? false : fail_within(error, "%s", attempt->path);
    const int cuda = cuda_of_copy(attempt, handle);
    if (cuda > attempt->platform.newest)
        return fail_machine(error, "%s is for CUDA %d, which the driver does not serve", attempt->path, cuda);
    if (cuda != attempt->cuda && !attempt->insists)
        return fail_machine(error, "%s is for CUDA %d", attempt->path, cuda);
    if (cuda == attempt->platform.built)
        snprintf(library->detail, sizeof library->detail, "%s", attempt->path);
    else
        snprintf(library->detail, sizeof library->detail, "%s, for CUDA %d", attempt->path, cuda);
    return true;
}

static bool open_and_start(void *context, Error *error) {
    const Attempt *attempt = context;
    Handles handles = {0};
    return open_copy(attempt, &handles, error) && start_copy(attempt, handles.main, error);
}

static bool is_worth_loading(Attempt *attempt, Error *error) {
    if (attempt->insists || !attempt->description->stays)
        return true;
    const ProbeOutcome outcome = probe_in_child(open_and_start, attempt, error);
    if (outcome == PROBE_CRASHED)
        return fail_machine(error, "%s crashes or hangs when asked for its version", attempt->path);
    return outcome != PROBE_FAILED;
}

static bool take_copy(const char *path, void *context) {
    Attempt *attempt = context;
    attempt->path = path;
    Handles handles = {0};
    Error error;
    const bool opened = is_worth_loading(attempt, &error) && open_copy(attempt, &handles, &error);
    attempt->loaded = opened && start_copy(attempt, handles.main, &error);
    if (attempt->loaded) {
        for (const char *const *part = attempt->description->parts; attempt->platform.has_card && part && *part; part++)
            search_beside(path, &(Search){*part, open_part, NULL});
        return true;
    }
    const bool final = opened && (attempt->insists || attempt->description->stays);
    if (final || !attempt->reason->message[0])
        *attempt->reason = error;
    if (!final && handles.main)
        dlclose(handles.main);
    if (!final && handles.core)
        dlclose(handles.core);
    return final;
}

// Only opening a file shows which copy the system's path gives. That loads none of cuDNN's parts yet.
static bool search_system(const char *file, Attempt *attempt) {
    void *handle = dlopen(file, RTLD_NOW);
    if (!handle) {
        const char *fault = dlerror();
        const bool absent = strncmp(fault, file, strlen(file)) == 0 && strstr(fault, "cannot open shared object");
        if (!absent && !attempt->reason->message[0])
            error_set(attempt->reason, STATUS_MACHINE, "%s does not load (%s)", file, fault);
        return false;
    }
    const struct link_map *map = NULL;
    const bool taken = take_copy(dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : file, attempt);
    dlclose(handle);
    return taken;
}

static bool may_ask_python(const Attempt *attempt) {
    return attempt->platform.has_card && !attempt->description->of_driver;
}

static bool search_for(Attempt *attempt, int cuda) {
    const Search search = {name_for(attempt->description->file, cuda), take_copy, attempt};
    attempt->cuda = cuda;
    attempt->insists = true;
    if (search_named(&search))
        return true;
    attempt->insists = attempt->description->of_driver;
    return search_system(search.file, attempt) || search_installed(&search) ||
           (may_ask_python(attempt) && search_python(&search));
}

bool load_library(const Description *description, Platform platform, GpuLibrary *library, Error *error) {
    Error reason = {0};
    Attempt attempt = {.description = description, .platform = platform, .library = library, .reason = &reason};
    const FileNames file = description->file;
    const bool versions_differ = description->cuda_query || strcmp(file.cuda12, file.cuda13) != 0;
    const int other = platform.built == 12 ? 13 : 12;
    if (search_for(&attempt, platform.built) ||
        (versions_differ && other <= platform.newest && search_for(&attempt, other)))
        return attempt.loaded || fail_machine(error, "%s", reason.message);
    if (!reason.message[0])
        error_set(&reason, STATUS_MACHINE, "%s was not found", name_for(file, platform.built));
    const char *problem = may_ask_python(&attempt) ? python_places()->problem : NULL;
    return fail_machine(error, "%s%s%s; %s", reason.message, problem ? ", and " : "", problem ? problem : "",
                        description->remedy);
}
