// Labels from CSV tables: what each way of writing them means, and the doubts that are refused.
#include "base/file.h"
#include "base/random.h"
#include "data/sources/table_file.h"
#include "test/support/feed.h"
#include "test/support/testing.h"

#include <iconv.h>
#include <stdio.h>

enum { ROWS = 12, COLUMNS = 4, SAVINGS = 1000 };

typedef struct {
    char text[8192];
} Text;

#define append(out, ...) \
    snprintf((out)->text + strlen((out)->text), sizeof(out)->text - strlen((out)->text), __VA_ARGS__)

static void append_class(Text *out, const Table *table, size_t image) {
    ClassNames names = {0};
    Error error;
    assert_succeeds(class_names_set(&names, table->images.class_names, &error), &error);
    const int32_t label = ((const int32_t *)table->images.labels.data)[image];
    if (names.count)
        append(out, "%s", names.names[label]);
    else
        append(out, "#%d", label);
    class_names_free(&names);
}

// As in "a=cat b=#1", "a={cat}{dog} b=" and "a=x:1.5,y:2,". A refusal gives its message.
static Text describe(bool ok, Table *table, const Error *error) {
    Text out = {""};
    if (!ok)
        append(&out, "refused: %s", error->message);
    for (size_t image = 0; ok && image < table->images.count; image++) {
        const char *const name = image_list_name(&table->images, image);
        append(&out, "%s%.*s=", image ? " " : "", (int)strcspn(name, "."), name);
        float label[16];
        if (table->kind == LABELS_ONE_CLASS)
            append_class(&out, table, image);
        else
            table_label(table, image, NULL, label);
        for (size_t i = 0; table->kind != LABELS_ONE_CLASS && i < table->names.count; i++)
            if (table->kind == LABELS_NUMBERS)
                append(&out, "%s:%.10g,", table->names.names[i], table_numbers(table, image)[i]);
            else if (label[i] == 1)
                append(&out, "{%s}", table->names.names[i]);
    }
    table_free(table);
    return out;
}

static Text parse(DataSettings keys, const char *text) {
    Table table;
    Error error;
    return describe(table_parse(&table, "t.csv", text, &(TableRequest){.keys = &keys}, &error), &table, &error);
}

// Keys may follow the arguments.
#define gives(text, ...) check_gives(text, FIRST(__VA_ARGS__, ), (DataSettings){REST(__VA_ARGS__, .format = 0)})
#define refused(text, ...) check_refused(text, FIRST(__VA_ARGS__, ), (DataSettings){REST(__VA_ARGS__, .format = 0)})
#define FIRST(first, ...) first
#define REST(first, ...) __VA_ARGS__

static void check_gives(const char *text, const char *labels, DataSettings keys) {
    const Text read = parse(keys, text);
    if (strcmp(read.text, labels) != 0)
        fail_msg("%s\ngave: %s\n not: %s", text, read.text, labels);
}

static void check_refused(const char *text, const char *doubt, DataSettings keys) {
    const Text read = parse(keys, text);
    if (!strstr(read.text, "refused") || !strstr(read.text, doubt))
        fail_msg("%s\ngave: %s\n not: %s", text, read.text, doubt);
}

static void the_header_and_the_images_are_found(void **state) {
    (void)state;
    gives("sep=;\nMy pets, 2024\n;;\nfile;pet;;\na.jpg;cat;;\n\nb.jpg;dog\nTotal;2\n", "a=cat b=dog");
    gives("a.jpg,cat\rb.jpg,dog", "a=cat b=dog");
    gives("pet\tfile\ncat\ta.jpg\ndog\tb.jpg\n", "a=cat b=dog");
    gives(",file,pet\n5,a.jpg,cat\n2,b.jpg,dog\n", "a=cat b=dog");
    gives(",age\na.jpg,30\nb.jpg,41\n", "a=age:30, b=age:41,");
    gives("id,file,pet\n7,x\\a.jpg,cat\n9,x\\b.jpg,dog\n", "x/a=cat x/b=dog");
    gives("file,pet\na.jpg,cat\n\xef\xbb\xbf\"file\",pet\nb.jpg,dog\n", "a=cat b=dog");
    refused("file,label,note\na.jpg,cat,\"one,\r\ntwo\"\nb.jpg,NA,\n", "t.csv:4: `NA` under `label`");
    gives("file,pet\n'=a.jpg,'@cat\nb.jpg,'t Zand\n", "=a=@cat b='t Zand");
    gives("file,pet\na.jgp,cat\nb.jpg,dog\nc.jpg,dog\n", "a=cat b=dog c=dog");
    refused("file,age\nTotal,71\na.jpg,30\nb.jpg,41\n", "`Total` under `file` names no image");
    refused("file,pet\na.jpg,cat\n#N/A,cat\nb.jpg,dog\n", "t.csv:3: `#N/A` under `file` names no image");
    refused("file,pet\na.jpg,\"cat\nb.jpg,dog\n", "t.csv:2: a quotation mark");
    refused("file,mask,pet\na.jpg,a.png,cat\n", "`file`, `mask` could each name the images");
    gives("Pets\nfile,mask,pet\na.jpg,b.png,cat\n", "b=cat", .image_column = "Mask", .label_columns = "3");
    refused("file,pet\na.jpg,cat\n", "has no column `animal`, but `file`, `pet`", .label_columns = "animal");
    refused("file,pet,owner\na.jpg,cat,Ann\n", "name them with `label_columns`");
    refused("file,label,Label\na.jpg,cat,dog\n", "name them with `label_columns`");
    refused("file,size,Size\na.jpg,1.5,2.5\n", "columns 2 and 3 are both headed");
    gives("file,pet\na.jpg,cat\n./a.jpg,cat\nb.jpg,dog\n", "a=cat b=dog");
    refused("file,pet\na.jpg,cat\na.jpg,dog\n", "is also on line 2, with another label");
    gives("file,pet\na.jpg,cat\nb.jpg,dog\na.jpg,dog\n", "a={cat}{dog} b={dog}", .label_kind = LABELS_SEVERAL_CLASSES);
    refused("file,pet\na.jpg,b\xe4r\n", "save the table as \"CSV UTF-8\"");
    refused("file,pet\n\xe4.jpg,cat\n", "save the table as \"CSV UTF-8\"");
}

static void a_cell_is_one_name_or_several(void **state) {
    (void)state;
    gives("f,l\na.jpg,golden retriever\nb.jpg,labrador  retriever\nc.jpg,beagle\n",
          "a=golden retriever b=labrador retriever c=beagle");
    gives("f,l\na.jpg,cat dog\nb.jpg,cat\nc.jpg,dog\nd.jpg,\n", "a={cat}{dog} b={cat} c={dog} d=");
    refused("f,l\na.jpg,toy poodle\nb.jpg,poodle\n", "`label_separator` in [data] to `none` or `space`");
    gives("f,l\na.jpg,toy poodle\nb.jpg,poodle\n", "a=toy poodle b=poodle", .label_separator = "none");
    gives("f,l\na.jpg,toy poodle\nb.jpg,poodle\n", "a={poodle}{toy} b={poodle}", .label_separator = "space");
    refused("f,l\na.jpg,sea lion\nb.jpg,\n", "`none` or `space`", .label_kind = LABELS_SEVERAL_CLASSES);
    gives("f,l\na.jpg,sea lion; cat\nb.jpg,dog\n", "a={cat}{sea lion} b={dog}");
    refused("f,l\na.jpg,\"tench, Tinca tinca\"\nb.jpg,cat\n", "`none` or `comma`");
    gives("f,l\na.jpg,\"sea lion\ncat\"\nb.jpg,cat\nc.jpg,sea lion\n", "a={cat}{sea lion} b={cat} c={sea lion}");
    gives("f,l\na.jpg,\"['sea lion', 'cat']\"\nb.jpg,[]\n", "a={cat}{sea lion} b=");
    gives("f,l\na.jpg,T-shirt/top\nb.jpg,coat\n", "a=T-shirt/top b=coat");
    refused("f,l\na.jpg,cat/dog\nb.jpg,cat\nc.jpg,dog\n", "`none` or `/`");
    refused("f,l\na.jpg,cat;dog\nb.jpg,cat|dog\n", "unlike other cells");
    refused("f,l\na.jpg,cat,dog\nb.jpg,cat\n", "more cells than the header");
    gives("f,l\na.jpg,10 2\nb.jpg,3.0\n", "a={2}{10} b={3}", .label_kind = LABELS_SEVERAL_CLASSES);
    gives("f,l\na.jpg,10 2\nb.jpg,3\n", "a={2}{10} b={3}");
    refused("f,l\na.jpg,0 1 0\nb.jpg,1 0 0\n", "a row of values");
    refused("f,l\na.jpg,\"[0.5, 2.5]\"\n", "a row of values");
    refused("f,l\na.jpg,Cat\nb.jpg,cat\n", "`cat` is spelt `Cat` on line 2");
    refused("f,l\na.jpg,sea_lion\nb.jpg,sea lion\n", "is spelt");
    refused("f,l\na.jpg,caf\xc3\xa9\nb.jpg,cafe\xcc\x81\n", "is spelt");
    refused("f,l\na.jpg,ox.\nb.jpg,\xef\xbd\x8f\xef\xbd\x98\n", "is spelt");
    gives("f,l\na.jpg,A\nb.jpg,a\n", "a=A b=a");
    gives("f,l\na.jpg,cat\xc2\xa0\nb.jpg,\" cat\"\n", "a=cat b=cat");
    refused("f,l\na.jpg,cat\nb.jpg,\n", "the label is missing");
    gives("f,one,two\na.jpg,cat,dog\nb.jpg,cat,\n", "a={cat}{dog} b={cat}", .label_columns = "one, two",
          .label_kind = LABELS_SEVERAL_CLASSES);
}

static void columns_of_0_and_1_are_classes(void **state) {
    (void)state;
    gives("f,dog,cat\na.jpg,1.0,0.0\nb.jpg,FALSE,TRUE\n", "a=dog b=cat");
    gives("f,dog,cat\na.jpg,1,0\nb.jpg,0,1\n", "a={dog} b={cat}", .label_kind = LABELS_SEVERAL_CLASSES);
    gives("f,dog,cat\na.jpg,yes,yes\nb.jpg,no,no\n", "a={dog}{cat} b=");
    gives("f,dog,cat\na.jpg,x,x\nb.jpg,,x\nc.jpg\n", "a={dog}{cat} b={cat} c=");
    refused("f,dog,cat\na.jpg,1,0\nb.jpg,,1\n", "the label is missing");
    refused("f,dog,cat\na.jpg,1,-1\nb.jpg,0,1\n", "may mean no, not known, or a quantity");
    gives("f,dog,cat\na.jpg,1,-1\nb.jpg,1,1\n", "a={dog} b={dog}{cat}", .label_kind = LABELS_SEVERAL_CLASSES);
    refused("f,dog,cat,all\na.jpg,1,1,2\nb.jpg,0,1,1\n", "only some hold just 0 and 1");
    gives("f,dog,cat,all\na.jpg,1,1,2\nb.jpg,0,1,1\n", "a={dog}{cat} b={cat}", .label_columns = "dog .. cat");
    refused("f,dog,cat\na.jpg,1,1\n", "has no class or several", .label_kind = LABELS_ONE_CLASS);
    gives("f,dog,cat,is_valid,Notes\na.jpg,1,1,1,dark\nb.jpg,0,1,0,\n", "a={dog}{cat} b={cat}");
    refused("f,dog,cat\na.jpg,1,1\nb.jpg,O,1\nc.jpg,0,0\n", "`O` under `dog`: is neither 0 nor 1");
    gives("f,sick\na.jpg,TRUE\nb.jpg,FALSE\n", "a=#1 b=#0");
    gives("f,label\na.jpg,1\nb.jpg,-1\n", "a=1 b=-1");
}

static void numbers_are_classes_or_quantities(void **state) {
    (void)state;
    gives("f,label\na.jpg,2.0\nb.jpg,0\n", "a=#2 b=#0");
    gives("f,Age (years)\na.jpg,2\nb.jpg,0\n", "a=Age (years):2, b=Age (years):0,");
    gives("f,digit_sum\na.jpg,2\nb.jpg,0\n", "a=digit_sum:2, b=digit_sum:0,");
    gives("f,ageGroup\na.jpg,2\nb.jpg,0\n", "a=#2 b=#0");
    refused("f,level\na.jpg,2\nb.jpg,0\n", "may be classes or quantities");
    refused("a.jpg,34\nb.jpg,71\n", "may be classes or quantities");
    refused("f,label\na.jpg,1001\nb.jpg,34\n", "may be classes or quantities");
    gives("f,label\na.jpg,1001\nb.jpg,34\n", "a=1001 b=34", .label_kind = LABELS_ONE_CLASS);
    gives("f,label\na.jpg,2\nb.jpg,0\n", "a=label:2, b=label:0,", .label_kind = LABELS_NUMBERS);
    refused("f,label\na.jpg,0\nb.jpg,1\nc.jpg,l\n", "`l` under `label`: is no plain number");
    gives("f;v\na.jpg;1.234,5\nb.jpg;\xe2\x88\x92"
          "2,5E-03\n",
          "a=v:1234.5, b=v:-0.0025,");
    gives("f,v\na.jpg,\"1,234\"\nb.jpg,0.5\n", "a=v:1234, b=v:0.5,");
    gives("f;v\na.jpg;1'234.5\nb.jpg;1\xe2\x80\xaf"
          "000\n",
          "a=v:1234.5, b=v:1000,");
    gives("f,v\na.jpg,1.234\nb.jpg,2.500\n", "a=v:1.234, b=v:2.5,");
    refused("f,price\na.jpg,987\nb.jpg,2.500\n", "set `decimal_mark`");
    refused("f;v\na.jpg;1.234\n", "set `decimal_mark`");
    refused("f,price\na.jpg,\"1,234\"\n", "set `decimal_mark`");
    refused("f;price\na.jpg;1,234\nb.jpg;2,500\n", "set `decimal_mark`");
    gives("f;price\na.jpg;1,234\nb.jpg;2,500\n", "a=price:1.234, b=price:2.5,", .decimal_mark = DECIMAL_COMMA);
    gives("f;label\na.jpg;0,000\nb.jpg;1,000\n", "a=#0 b=#1");
    refused("f;v\na.jpg;1,5\nb.jpg;2.5\n", "write all numbers alike");
    refused("f;labels\na.jpg;1,5\nb.jpg;2,3\n", "one number or several classes");
    refused("a.jpg,1,5\nb.jpg,2,5\n", "a decimal comma would look alike");
    refused("f,v\na.jpg,12%\nb.jpg,7%\n", "without a unit");
    refused("f,v\na.jpg,$5.50\nb.jpg,$7\n", "without a unit");
    refused("f,v\na.jpg,1.5\nb.jpg,#DIV/0!\n", "the label is missing");
    refused("f,v\na.jpg,1.5\nb.jpg,01-May\nc.jpg,2.5\n", "is no plain number");
    refused("f,x,y\na.jpg,1.5,3\nb.jpg,2,1e99\n", "is no number", .label_kind = LABELS_NUMBERS);
}

// Eight rounds of these rows, each after an image's name. `rows` has a '\n' after each.
static Text repeat_rows(const char *header, const char *rows) {
    Text out = {""};
    append(&out, "%s\n", header);
    for (size_t round = 0, image = 0; round < 8; round++)
        for (const char *at = rows; *at; at = strchr(at, '\n') + 1)
            append(&out, "%zu.jpg%c%.*s\n", image++, header[1], (int)strcspn(at, "\n"), at);
    return out;
}

// `start` is that of the labels, or is part of a refusal if it starts with '!'.
static void check_rows(LabelScheme scheme, const char *header, const char *rows, const char *start) {
    const Text text = repeat_rows(header, rows);
    Table table;
    Error error;
    const bool ok = table_parse(&table, "t.csv", text.text, &(TableRequest){.scheme = &scheme}, &error);
    const Text read = describe(ok, &table, &error);
    if (*start == '!' ? ok || !strstr(read.text, start + 1) : strncmp(read.text, start, strlen(start)) != 0)
        fail_msg("%s\n%s\ngave: %.300s\n not: %s", header, rows, read.text, start);
}

static void rows_give(const char *header, const char *rows, const char *start) {
    check_rows((LabelScheme){0}, header, rows, start);
}

static void the_words_of_a_name_stay_together(void **state) {
    (void)state;
    static const char plants[] = "Pea well\nPea early rot\nPea late rot\nYam well\nYam early rot\nYam late rot\n"
                                 "Fig well\nFig early rot\nFig late rot\n";
    static const char tags[] = "clear wood\nclear wood road\nhaze wood\nhaze wood road\nclear road\n";
    rows_give("f,label", plants, "0=Pea well 1=Pea early rot ");
    rows_give("f,labels", plants, "!`none` or `space`");
    rows_give("f,label", "red king\nred pawn\nred rook\nblue king\nblue pawn\nblue rook\nempty\n", "0=red king ");
    rows_give("f,label", "\"Li, Al\"\n\"Li, Bo\"\n\"Li, Cy\"\n\"Wu, Al\"\n\"Wu, Bo\"\n\"Wu, Cy\"\n",
              "!`none` or `comma`");
    rows_give("f,label", "hot dog\nnot hot dog\n", "0=hot dog 1=not hot dog ");
    rows_give("f,label", "mask\nno mask\n", "0=mask 1=no mask ");
    rows_give("f,label", "cat dog\ncat owl\ndog owl\n", "!`none` or `space`");
    rows_give("f,label", "orange\njuice\norange juice\napple\n", "!`none` or `space`");
    rows_give("f,tags", tags, "0={clear}{wood} 1={clear}{road}{wood} ");
    rows_give("f,label", tags, "!`none` or `space`");
    rows_give("f,tags", "cat\ndog\ncat dog\nsea lion\nsea lion cat\n", "!`none` or `space`");
    rows_give("f,label", "cat\ndog\ncat;\n", "!`cat;` is spelt `cat`");
}

static void no_mark_becomes_a_class(void **state) {
    (void)state;
    static const char *const cells[] = {"cat / dog",   "cat & dog", "cat + dog",   "cat - dog",
                                        "cat and dog", "cat:dog",   "cat\uff0cdog"};
    for (size_t i = 0; i < LENGTH(cells); i++) {
        Text rows = {""};
        append(&rows, "%s\ncat\ndog\n", cells[i]);
        rows_give("f,labels", rows.text, "0={cat}{dog} 1={cat} 2={dog} ");
    }
    rows_give("f,label", "cat and dog\ncat\ndog\n", "!`none` or `and`");
    gives("f,l\na.jpg,cat and sand\n", "a={cat}{sand}", .label_separator = "and");
    rows_give("f,labels", "cat > dog\ncat > owl\ndog > owl\ncat\ndog\nowl\n", "!may be one name or several");
    rows_give("f,labels", "cat;dog\ncat;>\n", "!would give a class `>`");
    rows_give("f;labels", "('cat', 'dog')\n('cat',)\n()\n", "0={cat}{dog} 1={cat} 2= ");
    rows_give("f;labels", "{cat,dog (wild)}\n{cat}\n", "0={cat}{dog (wild)} 1={cat} ");
    rows_give("f;labels", "(0, 2)\n(1,)\n", "0={0}{2} 1={1} ");
    rows_give("f;labels", "[np.str_('cat'), np.str_('dog')]\n", "0={cat}{dog} ");
    rows_give("f;labels", "c(cat|dog)\ncat\n", "!would give a class `c(cat`");
    rows_give("f;label", "(a)\n(b)\n", "0=(a) 1=(b) ");
}

static void ids_and_flags_beside_the_labels_are_not_learnt(void **state) {
    (void)state;
    rows_give("f;Nr.;Klasse", "7;2\n9;0\n8;1\n", "0=#2 1=#0 ");
    rows_give("f,patient,diagnosis", "1007,2\n1009,0\n1008,1\n", "0=#2 1=#0 ");
    rows_give("f,patient,age", "1007,20\n1009,30\n", "!may be ids or classes");
    rows_give("f,width,age", "64,20\n64,30\n", "!may be ids or classes");
    rows_give("f,Unnamed: 0,y", "7,0.5\n9,1.5\n", "0=y:0.5, 1=y:1.5, ");
    rows_give("f,x,y", "3,2\n5,0\n", "0=x:3,y:2, 1=x:5,y:0, ");
    rows_give("f,male,target", "1,0\n1,1\n0,0\n", "0=#0 1=#1 2=#0 ");
    rows_give("f,cap,label,cork", "1,0,1\n1,1,0\n", "!`label_columns`");
    rows_give("f,label,label2", "cat,dog\n", "!`label_columns`");
    rows_give("f;Katze;Hund", "ja;ja\nnein;ja\n", "0={Katze}{Hund} 1={Hund} ");
    gives("label,cat,dog\nfile,,\na.jpg,1,1\nb.jpg,0,1\n", "a={cat}{dog} b={dog}");
}

static void digits_are_read_as_their_heading_says(void **state) {
    (void)state;
    rows_give("f;target", "6\n5,7\n", "!one number or several classes");
    rows_give("f,label", "\"6,5\"\n\"5,7\"\n", "!one number or several classes");
    rows_give("f;target", "6\n5,07\n", "0=target:6, 1=target:5.07, ");
    rows_give("f;bbox", "[17, 14]\n[3, 9]\n", "!a row of values or several classes");
    rows_give("f;center", "5 43\n7 12\n", "!a row of values or several classes");
    rows_give("f,class", "1.1\n1.10\n", "!codes of classes or quantities");
    rows_give("f;class_id", "1\n1,000\n", "!after the thousands");
    rows_give("f,target", "2\n0\n1\n", "0=#2 1=#0 ");
    rows_give("f;Alter", "2\n0\n1\n", "0=Alter:2, ");
    rows_give("f,label", "1c\n2c\n", "0=1c 1=2c ");
    rows_give("f,label", "0\n1\n2\nA\n", "0=0 1=1 2=2 3=A ");
    rows_give("f,label", "-1\n0\n1\n", "!\"not known\"");
    gives("f,label\na.jpg,-1\nb.jpg,0\nc.jpg,1\n", "a=-1 b=0 c=1", .label_kind = LABELS_ONE_CLASS);
    Text ages = {"f,label\n"}, values = {"f,value\n"};
    for (int i = 0; i < 90; i++) {
        append(&ages, "%d.jpg,%d\n", i, 1 + i % 30);
        append(&values, "%d.jpg,%d\n", i, 1 + i % 30);
    }
    refused(ages.text, "may be classes or quantities");
    assert_non_null(strstr(parse((DataSettings){0}, values.text).text, "0=value:1, 1=value:2, "));
}

static void the_net_settles_doubts(void **state) {
    (void)state;
    const LabelScheme softmax = {.loss_kind = LABELS_ONE_CLASS}, mse = {.loss_kind = LABELS_NUMBERS};
    check_rows(softmax, "f,level", "2\n0\n1\n", "0=#2 1=#0 ");
    check_rows(mse, "f,level", "2\n0\n1\n", "0=level:2, ");
    check_rows(softmax, "f,class", "1.1\n1.10\n", "0=1.1 1=1.10 ");
    check_rows(softmax, "f,label", "toy poodle\npoodle\n", "0=toy poodle 1=poodle ");
    check_rows((LabelScheme){.ignores_minus_one = true}, "f,label", "-1\n0\n1\n", "0=#-1 1=#0 2=#1 ");
    LabelScheme net = {.kind = LABELS_ONE_CLASS, .binds = true};
    Error error;
    assert_succeeds(class_names_set(&net.names, "01\n02\nTRUE\nother\n", &error), &error);
    check_rows(net, "f,label", "01\n2\nTRUE\n", "0=01 1=02 2=TRUE ");
    check_rows(net, "f,finding,label", "other,0\n02,1\n", "!the net's classes are not under");
    class_names_free(&net.names);
}

// One table in many savings.

typedef enum { NAMES, TAGS, FLAGS, WHOLES, REALS, FORM_COUNT } Form;

typedef struct {
    uint64_t key, draws;
    char delimiter, decimal_mark, thousands_mark;
    bool quotes_all, pads, truths, backslashes, indexed, reversed;
    size_t empty_columns;
    const char *line_end;
} Saving;

static size_t draw(Saving *saving, size_t count) {
    return random_below(saving->key, saving->draws++, count);
}

static void spell_number(const Saving *saving, double number, char *cell, size_t size) {
    char plain[32];
    snprintf(plain, sizeof plain, "%.10g", number);
    const size_t point = strcspn(plain, ".");
    size_t used = 0;
    for (size_t i = 0; plain[i] && used + 3 < size; i++) {
        if (saving->thousands_mark && i && i < point && (point - i) % 3 == 0 && plain[i - 1] != '-')
            cell[used++] = saving->thousands_mark;
        cell[used++] = (char)(i == point ? saving->decimal_mark : plain[i]);
    }
    cell[used] = '\0';
}

// The content depends only on `key`. Row 0 is the header, and column 0 the images'.
static void make_cell(const Saving *saving, Form form, uint64_t key, size_t row, size_t column, char cell[64]) {
    static const char *const names[] = {"cat", "sea lion", "b\xc3\xa4r", "5\" nail"};
    static const char *const tags[] = {"cat", "dog", "cat dog", "owl", "dog owl", ""};
    static const char *const headings[][COLUMNS] = {
        {"file", "pet"}, {"file", "tags"}, {"file", "cat", "dog", "owl"}, {"file", "price"}, {"file", "x", "y"}};
    const uint64_t bits = random_bits(key, row * COLUMNS + column);
    if (!row)
        snprintf(cell, 64, "%s", headings[form][column]);
    else if (!column)
        snprintf(cell, 64, "x%c%zu.png", saving->backslashes ? '\\' : '/', row);
    else if (form == NAMES || form == TAGS)
        snprintf(cell, 64, "%s", form == NAMES ? names[bits % LENGTH(names)] : tags[row % LENGTH(tags)]);
    else if (form == FLAGS)
        snprintf(cell, 64, "%s", (const char *[]){"0", "1", "FALSE", "TRUE"}[bits % 2 + 2 * (size_t)saving->truths]);
    else
        spell_number(saving, ((double)(bits % 200000) - 900) / (form == WHOLES ? 1 : key % 2 ? 1000 : 100), cell, 64);
}

static void put_cell(Text *out, const Saving *saving, const char *cell) {
    const bool quoted = saving->quotes_all || strchr(cell, saving->delimiter) || strchr(cell, '"');
    append(out, "%s%s", saving->pads ? " " : "", quoted ? "\"" : "");
    for (; *cell; cell++)
        append(out, "%c%s", *cell, *cell == '"' ? "\"" : "");
    append(out, "%s%s", quoted ? "\"" : "", saving->pads ? " " : "");
}

static void put_row(Text *out, const Saving *saving, Form form, uint64_t key, size_t row) {
    const size_t columns = form == FLAGS ? 4 : form == REALS ? 3 : 2;
    if (saving->indexed && row)
        append(out, "%zu", row - 1);
    for (size_t i = 0; i < columns + saving->empty_columns; i++) {
        char cell[64] = "";
        if (i < columns)
            make_cell(saving, form, key, row, saving->reversed ? (i + 1) % columns : i, cell);
        if (i || saving->indexed)
            append(out, "%c", saving->delimiter);
        put_cell(out, saving, cell);
    }
    append(out, "%s", saving->line_end);
}

static Text read_from_file(const char *text, bool utf16) {
    Text converted;
    char *in = (char *)text, *out = converted.text;
    size_t left = strlen(text), room = sizeof converted.text;
    iconv_t converter = iconv_open(utf16 ? "UTF-16" : "UTF-8", "UTF-8");
    assert_int_equal(iconv(converter, &in, &left, &out, &room), 0);
    iconv_close(converter);
    FILE *const file = fopen("saved.csv", "wbe");
    assert_non_null(file);
    fwrite(converted.text, 1, sizeof converted.text - room, file);
    assert_int_equal(fclose(file), 0);
    Table table;
    Error error;
    return describe(table_read(&table, "saved.csv", &(TableRequest){0}, &error), &table, &error);
}

static Text save_somehow(Saving *saving, Form form, uint64_t key) {
    saving->delimiter = ",;\t"[draw(saving, 3)];
    saving->decimal_mark = ".,"[draw(saving, 2)];
    saving->thousands_mark = (char[]){0, 0, ' ', saving->decimal_mark == '.' ? ',' : '.'}[draw(saving, 4)];
    if (form == WHOLES && saving->delimiter == ',' && saving->thousands_mark == '.')
        saving->thousands_mark = 0; // byte for byte a clean file with three decimals
    saving->line_end = (const char *[]){"\n", "\r\n", "\r"}[draw(saving, 3)];
    saving->empty_columns = draw(saving, 3);
    bool *const habits[] = {&saving->quotes_all,  &saving->pads,    &saving->truths,
                            &saving->backslashes, &saving->indexed, &saving->reversed};
    for (size_t i = 0; i < LENGTH(habits); i++)
        *habits[i] = draw(saving, 3) == 0;
    Text out = {""};
    append(&out, "%s", draw(saving, 3) ? "" : "\xef\xbb\xbf");
    if (!draw(saving, 6))
        append(&out, "sep=%c%s", saving->delimiter, saving->line_end);
    if (!draw(saving, 3))
        append(&out, "Labels, v2; final%c%s", saving->delimiter, saving->line_end);
    for (size_t row = 0; row <= ROWS; row++) {
        put_row(&out, saving, form, key, row);
        if (!draw(saving, 20))
            put_row(&out, saving, form, key, row);
        if (!draw(saving, 10))
            append(&out, "%c%s", saving->delimiter, saving->line_end);
    }
    if (!draw(saving, 4))
        append(&out, "Total%c12%s", saving->delimiter, saving->line_end);
    return out;
}

static void any_saving_gives_the_same_labels_or_a_doubt(void **state) {
    (void)state;
    Error error;
    assert_succeeds(folder_make("x", &error), &error);
    for (size_t row = 1; row <= ROWS; row++) {
        char name[32];
        snprintf(name, sizeof name, "x/%zu.png", row);
        assert_succeeds(file_write(name, "", 0, &error), &error);
    }
    size_t doubts = 0;
    for (uint64_t trial = 0; trial < SAVINGS; trial++) {
        const Form form = (Form)(trial % FORM_COUNT);
        Text clean = {""};
        for (size_t row = 0; row <= ROWS; row++)
            put_row(&clean, &(Saving){.delimiter = ',', .decimal_mark = '.', .line_end = "\n"}, form, trial, row);
        const Text expected = parse((DataSettings){0}, clean.text);
        Saving saving = {.key = random_key(trial, "saving")};
        const Text saved = save_somehow(&saving, form, trial);
        const Text read =
            draw(&saving, 10) ? parse((DataSettings){0}, saved.text) : read_from_file(saved.text, draw(&saving, 2));
        const bool doubted = form >= WHOLES && strstr(read.text, "set `decimal_mark`");
        doubts += doubted;
        if (strstr(expected.text, "refused") || (!doubted && strcmp(read.text, expected.text) != 0))
            fail_msg("%s\ngave: %s\n not: %s", saved.text, read.text, expected.text);
    }
    assert_in_range(doubts, 1, SAVINGS / 5);
}

static void the_root_is_found_beside_the_table(void **state) {
    (void)state;
    static const char *const folders[] = {"set/test-jpg", "set/train-jpg", "set/zip/more"};
    static const char text[] = "image_name,label\n1,0\n2,1\n3,1\n";
    Error error;
    for (size_t i = 0; i < 3 * LENGTH(folders); i++) {
        assert_succeeds(folder_make(folders[i / 3], &error), &error);
        const char *const name = (const char *[]){"1.jpg", "2.JPG", "3.png"}[i % 3];
        assert_succeeds(file_write(path_below(folders[i / 3], name).text, "", 0, &error), &error);
    }
    Table table;
    assert_succeeds(table_parse(&table, "set/train_v2.csv", text, &(TableRequest){.finds_root = true}, &error), &error);
    assert_true(table.found_root && path_is_same(table.images.root, "set/train-jpg"));
    assert_string_equal(table.image_column, "`image_name`");
    assert_string_equal(image_list_name(&table.images, 1), "2.JPG");
    table_free(&table);
    assert_fails(table_parse(&table, "set/labels.csv", text, &(TableRequest){.finds_root = true}, &error), &error,
                 STATUS_INPUT, "several folders have files of their names");
    table_free(&table);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_header_and_the_images_are_found),
        cmocka_unit_test(a_cell_is_one_name_or_several),
        cmocka_unit_test(columns_of_0_and_1_are_classes),
        cmocka_unit_test(numbers_are_classes_or_quantities),
        cmocka_unit_test(the_words_of_a_name_stay_together),
        cmocka_unit_test(no_mark_becomes_a_class),
        cmocka_unit_test(ids_and_flags_beside_the_labels_are_not_learnt),
        cmocka_unit_test(digits_are_read_as_their_heading_says),
        cmocka_unit_test(the_net_settles_doubts),
        cmocka_unit_test(any_saving_gives_the_same_labels_or_a_doubt),
        cmocka_unit_test(the_root_is_found_beside_the_table),
    };
    return cmocka_run_group_tests(tests, feed_enter, feed_leave);
}
