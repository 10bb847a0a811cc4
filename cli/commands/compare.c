// ctrain compare
#include "base/file.h"
#include "cli/flags.h"
#include "cli/output_file.h"
#include "cli/print.h"
#include "trainer/compare/print.h"
#include "trainer/folder/run_folder.h"
#include "trainer/report/chart.h"

static bool check_output(const OutputFile *output, const Words *runs, Error *error) {
    static const char *const endings[] = {".html", ".htm"};
    static const char *const inputs[] = {REPORT_NAME, CONFIG_NAME, LOG_NAME, STOPS_NAME, NOTES_NAME};
    if (!path_ends_with_any(output->path, endings, LENGTH(endings)))
        return fail_input(error, "%s: compare writes a web page; end its name with .html, or print a table without -o",
                          output->path);
    if (runs->count > CHART_MAX_LINES)
        return fail_input(error, "a page tells the curves of up to %d runs apart, not %zu; name fewer, or leave out -o",
                          CHART_MAX_LINES, runs->count);
    for (size_t i = 0; i < runs->count; i++)
        for (size_t k = 0; k < LENGTH(inputs); k++)
            if (!output_file_spares(output, run_folder_path(runs->items[i], inputs[k]).text, error))
                return false;
    return output_file_check(output, error);
}

static bool write_page(const OutputFile *output, const RunComparison *comparison, Error *error) {
    AtomicFile file = {0};
    const bool ok = output_file_open(&file, output->path, error) &&
                    comparison_print_page(file.stream, comparison, error) && atomic_file_commit(&file, error);
    atomic_file_abandon(&file);
    if (ok)
        output_file_announce(output);
    return ok;
}

static bool command_compare(const Flags *flags, Error *error) {
    const OutputFile output = {flags->out, "compare", flags->force};
    if (flags->out && !check_output(&output, &flags->arguments, error))
        return false;
    RunComparison comparison;
    const bool ok = comparison_open(&comparison, flags->arguments.items, flags->arguments.count, error) &&
                    (!flags->out || write_page(&output, &comparison, error)) &&
                    (flags->json ? print_json_line(comparison_json(&comparison), error)
                                 : comparison_print_text(stdout, &comparison, error));
    comparison_close(&comparison);
    return ok;
}

const Command compare_command = {.name = "compare",
                                 .usage = "RUN... [-o FILE.html]",
                                 .summary = "Compare runs: their best figures, times and keys",
                                 .flags = "out force json",
                                 .min_arguments = 1,
                                 .max_arguments = SIZE_MAX,
                                 .run = command_compare,
                                 .ranks = RANKS_REFUSED};
