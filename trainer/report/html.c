#include "trainer/report/html.h"

#include "base/file.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char HEAD[] = "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
                           "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                           "<meta http-equiv=\"Content-Security-Policy\" "
                           "content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">\n";

// In parts, since C promises no longer literal.
static const char *const STYLE[] = {
    // The page.
    ":root{color-scheme:light dark;--page:#f4f5f7;--card:#fff;--ink:#1b1f24;--faint:#5b6470;--rule:#e1e4e8;"
    "--c0:#1f6feb;--c1:#c2410c;--c2:#15803d;--c3:#9333ea;--c4:#db2777;--c5:#0e7490;--c6:#a16207;--c7:#475569}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#0f1216;--card:#191d23;--ink:#e6e9ed;--faint:#9aa4b1;"
    "--rule:#2e343d;--c0:#6cb0ff;--c1:#fb923c;--c2:#4ade80;--c3:#c084fc;--c4:#f472b6;--c5:#22d3ee;--c6:#facc15;"
    "--c7:#cbd5e1}}\n"
    "body{font:15px/1.45 system-ui,sans-serif;background:var(--page);color:var(--ink);max-width:1240px;margin:0 auto;"
    "padding:16px}\n"
    "h1{font-size:22px;margin:8px 0 4px}h2{font-size:19px;margin:32px 0 8px}h3{font-size:15px;margin:16px 0 6px}"
    "p{margin:4px 0 8px}\n"
    "h1,p,dt,figcaption{overflow-wrap:anywhere}small,dt,.faint{color:var(--faint)}\n"
    "dl,.charts{display:grid;gap:12px;margin:16px 0}\n"
    "dl{grid-template-columns:repeat(auto-fit,minmax(140px,1fr))}dt{font-size:13px}\n"
    "dd{margin:0;font-size:22px;font-weight:600}dd "
    "small{display:block;text-wrap:balance;font-size:12px;font-weight:400}\n"
    "dl div,.charts figure,.card{background:var(--card);border:1px solid var(--rule);border-radius:8px;"
    "padding:10px 14px}\n"
    "figure{margin:0;min-width:0}.card{overflow-x:auto}\n"
    ".c0,.running,.stopped{color:var(--c0)}.c1,.failed{color:var(--c1)}.c2,.finished{color:var(--c2)}"
    ".c3{color:var(--c3)}.c4{color:var(--c4)}.c5{color:var(--c5)}.c6{color:var(--c6)}.c7{color:var(--c7)}\n"
    ".outcome{border-left:4px solid;padding-left:8px;font-weight:700}\n"
    "summary{margin:32px 0 8px;font-size:19px;font-weight:700;cursor:pointer}pre{font-size:13px}\n",
    // Charts.
    ".charts{grid-template-columns:repeat(auto-fill,minmax(min(100%,360px),1fr))}\n"
    ".charts figure{display:flex;flex-direction:column;justify-content:space-between}\n"
    ".charts figcaption{display:flex;flex-wrap:wrap;align-items:baseline;gap:0 12px}.key{font-size:13px}\n"
    ".key::before{content:'';display:inline-block;width:16px;margin-right:4px;vertical-align:middle;"
    "border-top:2px solid}\n"
    ".key.d1::before{border-top-style:dashed}.key.d2::before{border-top-style:dotted}\n"
    ".d1{stroke-dasharray:6 3}.d2{stroke-dasharray:2 3}\n"
    ".plot{display:grid;grid-template:170px auto/18px minmax(0,1fr);gap:22px 54px;padding:14px 14px 0 0}\n"
    ".plot>svg{width:100%;height:170px}svg{overflow:visible!important}\n"
    ".axis{font-size:12px;color:var(--faint);text-align:center;white-space:nowrap;overflow:hidden;"
    "text-overflow:ellipsis}\n"
    ".axis.x{grid-column:2}.axis.y{writing-mode:vertical-rl;rotate:180deg;margin:-8px 0}\n"
    "line{stroke:var(--rule)}line.faint{stroke:currentColor}text{font-size:11px;fill:var(--faint);text-anchor:middle}\n"
    "text.y{text-anchor:end;dominant-baseline:middle}circle{fill:currentColor}polygon{fill:currentColor;opacity:.2}\n"
    "polyline{fill:none;stroke:currentColor;stroke-width:1.6;stroke-linejoin:round;vector-effect:non-scaling-stroke}\n",
    // Tables and pictures.
    ".tables{display:flex;flex-wrap:wrap;gap:0 12px}.tables section{flex:1 1 420px;min-width:0}\n"
    ".tables .wide{flex-basis:100%}\n"
    "table{border-collapse:collapse;font-size:13px;font-variant-numeric:tabular-nums;white-space:nowrap}\n"
    "th,td{padding:4px 8px;text-align:right}.list{width:100%}.list tr+tr{border-top:1px solid var(--rule)}\n"
    ".list .name{text-align:left;white-space:normal;overflow-wrap:anywhere;min-width:6em}.runs .name{min-width:11em}\n"
    ".bar{background:linear-gradient(90deg,#22a05a40 var(--share),#0000 0) center/100% 1.5em no-repeat "
    "content-box;min-width:4em}\n"
    ".matrix td{text-align:center;padding:4px;min-width:22px;border:1px solid var(--rule)}\n"
    ".matrix th div{overflow:hidden;text-overflow:ellipsis;max-inline-size:min(12em,30vw);margin-left:auto}\n"
    ".matrix thead th{text-align:center;vertical-align:bottom;padding:4px 2px}\n"
    ".matrix .long div{writing-mode:vertical-rl;margin:auto}\n"
    ".pictures{display:grid;grid-template-columns:repeat(auto-fill,minmax(128px,1fr));gap:12px;font-size:12px}\n"
    ".pictures.few{grid-template-columns:repeat(auto-fill,minmax(min(170px,45%),1fr))}\n"
    ".pictures img{display:block;width:100%;max-height:220px;object-fit:contain;margin-bottom:4px}\n"
    ".pixels{image-rendering:pixelated}.pictures figcaption>*{display:block}\n"
    "@media(max-width:500px){body{padding:8px}th,td{padding:4px}.card{padding:10px 8px}.bar{min-width:0}"
    ".matrix{font-size:11px}.matrix td{padding:4px 2px}"
    ".name div{display:-webkit-box;-webkit-box-orient:vertical;-webkit-line-clamp:3;overflow:hidden}"
    ".pictures{grid-template-columns:repeat(auto-fill,minmax(76px,1fr));gap:8px}}\n",
    // Masks.
    ".pictures.masks{grid-template-columns:repeat(auto-fill,minmax(min(260px,45%),1fr));gap:8px 20px}\n"
    ".pictures.masks.few{grid-template-columns:repeat(auto-fill,minmax(min(440px,100%),1fr))}\n"
    ".beside{display:flex;gap:4px}.beside div{flex:1;min-width:0}.beside small{font-size:12px}\n"
    ".legend{display:flex;flex-wrap:wrap;gap:2px 14px;font-size:13px}\n"
    ".legend i{display:inline-block;width:12px;height:12px;margin:0 5px -2px 0;border:1px solid var(--faint);"
    "background:repeating-linear-gradient(135deg,#fff 0 2px,#aaa 2px 4px)}\n"
    "@media(max-width:500px){.list.masks tr>:nth-child(5){display:none}}\n", // F1 makes room for IoU
};

void html_begin(FILE *out, const char *title, bool refreshes) {
    fputs(HEAD, out);
    if (refreshes)
        fputs("<meta http-equiv=\"refresh\" content=\"30\">\n", out);
    fputs("<style>\n", out);
    for (size_t i = 0; i < LENGTH(STYLE); i++)
        fputs(STYLE[i], out);
    html_print(out, "</style>\n<title>", title, HTML_TITLE_END "</head><body>\n");
    html_print(out, "<h1>", title, "</h1>\n");
}

void html_end(FILE *out) {
    fputs("</body></html>\n", out);
}

static size_t escaped_size(char byte) {
    return strchr("&<>\"'", byte) ? strlen("&#60;") : 1;
}

static void print_escaped(FILE *out, const char *start, const char *end) {
    for (; start < end; start++) {
        if (escaped_size(*start) > 1)
            fprintf(out, "&#%d;", *start);
        else
            fputc(*start, out);
    }
}

static bool continues_character(char byte) {
    return ((uint8_t)byte & 0xc0) == 0x80;
}

void html_print_text(FILE *out, const char *text, size_t limit) {
    char *valid = text ? text_as_utf8(text) : NULL;
    if (!valid)
        return;
    const char *const end = valid + strlen(valid);
    const char *head = valid, *tail = end; // what lies between them is left out
    for (size_t used = 0; head < tail && used < limit / 2;)
        used += escaped_size(*head++);
    for (size_t used = 0; head < tail && used < limit / 2;)
        used += escaped_size(*--tail);
    const bool cut = head < tail;
    while (cut && continues_character(*head))
        head--;
    while (cut && continues_character(*tail))
        tail++;
    print_escaped(out, valid, head);
    fputs(cut ? "&hellip;" : "", out);
    print_escaped(out, tail, end);
    free(valid);
}

void html_print(FILE *out, const char *before, const char *name, const char *after) {
    fputs(before, out);
    html_print_text(out, name, HTML_NAME_BYTES);
    fputs(after, out);
}

ValueText value_format_digits(double value, Unit unit, int digits) {
    ValueText result;
    const double size = fabs(value);
    const BytesText bytes = bytes_format((size_t)fmin(size, 1e18));
    char *bytes_unit = NULL;
    const double bytes_number = strtod(bytes.text, &bytes_unit); // to drop a ".0", and keep the unit on its line
    if (unit == UNIT_BYTES)
        snprintf(result.text, sizeof result.text, "%g\u00a0%s", bytes_number, bytes_unit + 1);
    else if (unit == UNIT_SHARE)
        snprintf(result.text, sizeof result.text, "%.*g%%", digits, 100 * value);
    else if (size >= 1e4 && size < 1e10)
        snprintf(result.text, sizeof result.text, "%.*g%s", digits, value / (size < 1e6 ? 1e3 : 1e6),
                 size < 1e6 ? "k" : "M");
    else
        snprintf(result.text, sizeof result.text, "%.*g", digits, value);
    return result;
}

ValueText value_format(double value, Unit unit) {
    return value_format_digits(value, unit, 4);
}

ValueText count_format(double count) {
    char digits[24];
    const int length = snprintf(digits, sizeof digits, "%.0f", fmax(fmin(count, 1e18), 0));
    ValueText result = {""};
    for (int i = 0, used = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            result.text[used++] = ',';
        result.text[used++] = digits[i];
    }
    return result;
}

ValueText duration_format(double seconds) {
    ValueText result;
    snprintf(result.text, sizeof result.text, "%.0f:%02.0f:%02.0f", floor(seconds / 3600),
             floor(fmod(seconds, 3600) / 60), floor(fmod(seconds, 60)));
    return result;
}
