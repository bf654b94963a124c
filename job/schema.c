/* The JSON Schema of a job, made from the tables that check one.
 *
 * It is written as YAML, in which the tables have their defaults, and then converted. It accepts
 * all that the checks accept. Rules that tie several keys together are left to those. */
#include "base/json.h"
#include "base/yaml.h"
#include "distributed/strategy.h"
#include "graph/aliases.h"
#include "job/layers.h"
#include "job/rig.h"
#include "readers/formats.h"
#include "readers/images/transforms.h"

#include <stdio.h>

static const char DURATION[] = "{type: number, exclusiveMinimum: 0}, {type: string, pattern: "
                               "'^[0-9.eE+-]+ ?(ms|s|m|min|h|d)$'}";

/* Null takes a key away, so it stands beside these wherever the key is optional. */
static const char *const scalars[] = {
    [LK_OPTION_BOOL] =
        "{type: boolean}, {type: string, pattern: '^([Yy][Ee][Ss]|[Nn][Oo]|[Oo]([Nn]|[Ff][Ff]))$'}",
    [LK_OPTION_INT] = "{type: integer}",
    [LK_OPTION_WHOLE] = "{type: integer, minimum: 0}",
    [LK_OPTION_COUNT] = "{type: integer, minimum: 1}",
    [LK_OPTION_REAL] = "{type: number}",
    [LK_OPTION_EXTENDED] = "{type: number}, {enum: [inf, -inf]}",
    [LK_OPTION_NON_NEGATIVE] = "{type: number, minimum: 0}",
    [LK_OPTION_POSITIVE] = "{type: number, exclusiveMinimum: 0}",
    [LK_OPTION_FRACTION] = "{type: number, minimum: 0, exclusiveMaximum: 1}",
    [LK_OPTION_SHARE] = "{type: number, minimum: 0, maximum: 1}",
    [LK_OPTION_DURATION] = DURATION,
    [LK_OPTION_TEXT] = "{type: [string, number, boolean]}",
    [LK_OPTION_WORD] = NULL,
    [LK_OPTION_MAP] = "{type: object}",
    [LK_OPTION_ANY] = "{}",
};

/* What a table calls a mapping, or anything, and a later check looks into. */
static const struct {
    const char *section, *key, *definition;
} insides[] = {
    {"job", "inputs", "inputs"},
    {"job", "data", "data"},
    {"job", "model", "model"},
    {"job", "loss", "layer"},
    {"job", "metric", "layer"},
    {"job", "learner", "learner"},
    {"job", "training", "training"},
    {"job", "validation", "validation"},
    {"job", "distributed", "distributed"},
    {"job", "checkpoint", "checkpoint"},
    {"data", "train", "source"},
    {"data", "validation", "source"},
    {"data", "test", "source"},
    {"source", "transforms", "transform"},
    {"model", "layers", "layer"},
    {"model", "weights", "weights"},
    {"layer", "cell", "layer"},
    {"validation", "reduce_rate", "plateau"},
};

static void put_quoted(FILE *out, const char *text)
{
    fputc('\'', out);
    for (; *text; text++)
        fprintf(out, *text == '\'' ? "''" : "%c", *text);
    fputc('\'', out);
}

static void put_reference(FILE *out, const char *definition)
{
    fprintf(out, "{$ref: '#/definitions/%s'}, ", definition);
}

static const char *inside_of(const char *section, const char *key)
{
    for (size_t i = 0; i < LK_COUNT(insides); i++)
        if (strcmp(insides[i].section, section) == 0 && strcmp(insides[i].key, key) == 0)
            return insides[i].definition;
    return NULL;
}

/* LK_OPTION_ANY, unless the key takes a schedule. */
static lk_option_type scheduled_type(const char *section, const char *key)
{
    if (strcmp(section, "training") == 0 && strcmp(key, "minibatch") == 0)
        return LK_OPTION_COUNT;
    return strcmp(section, "learner") == 0 ? lk_learner_scheduled_type(key) : LK_OPTION_ANY;
}

/* The alternatives for one value, which is no list. */
static void put_forms(FILE *out, const char *section, const lk_option *option)
{
    const char *inside = inside_of(section, option->name);
    if (inside)
        put_reference(out, inside);
    else if (scalars[option->type])
        fprintf(out, "%s, ", scalars[option->type]);
    if (!option->words)
        return;
    fputs("{enum: ['", out);
    for (const char *at = option->words; *at; at++)
        fprintf(out, *at == ' ' ? "', '" : "%c", *at);
    fputs("']}, ", out);
}

static void put_property(FILE *out, const char *section, lk_option option)
{
    lk_option_type scheduled = scheduled_type(section, option.name);
    fprintf(out, "'%s': {description: ", option.name);
    put_quoted(out, option.doc ? option.doc : "");
    /* A learner's type may change the defaults of its tables. */
    if (option.fallback && strcmp(option.fallback, "null") != 0 && strcmp(section, "learner") != 0)
        fprintf(out, ", default: %s", option.fallback);
    fputs(", anyOf: [", out);
    if (scheduled != LK_OPTION_ANY) {
        option = (lk_option){option.name, scheduled, option.fallback, .list_limit = LK_ANY_LENGTH};
        put_reference(out, "schedule");
    }
    put_forms(out, section, &option);
    if (option.list_limit) {
        fputs("{type: array, items: {anyOf: [", out);
        put_forms(out, section, &option);
        fprintf(out, option.list_limit < LK_ANY_LENGTH ? "]}, maxItems: %d}, " : "]}}, ",
                option.list_limit);
    }
    fprintf(out, "%s]}, ", option.fallback ? "{type: 'null'}" : "");
}

static void put_required(FILE *out, const lk_option *const tables[])
{
    fputs("required: [", out);
    for (; *tables; tables++)
        for (const lk_option *option = *tables; option->name; option++)
            if (!option->fallback)
                fprintf(out, "'%s', ", option->name);
    fputs("], ", out);
}

static void put_keys(FILE *out, const char *section, const lk_option *const tables[])
{
    fputs("type: object, additionalProperties: false, ", out);
    put_required(out, tables);
    fputs("properties: {", out);
    for (; *tables; tables++)
        for (const lk_option *option = *tables; option->name; option++)
            put_property(out, section, *option);
    fputs("}, ", out);
}

static void define_mapping(FILE *out, const char *section, const lk_option *const tables[])
{
    fprintf(out, "%s: {", section);
    put_keys(out, section, tables);
    fputs("}, ", out);
}

/* Mappings whose keys depend on one of them. */
typedef struct family {
    const char *section, *selector;
    lk_variant (*variant_at)(size_t index);
    const char *usual;       /* the variant if the selector is absent; NULL if it is required */
    const lk_alias *aliases; /* or NULL */
    bool is_open;            /* to variants that plug-ins bring */
} family;

static void put_names(FILE *out, const family *kin, const char *name)
{
    fprintf(out, "'%s', ", name);
    for (const lk_alias *alias = kin->aliases; alias && alias->name; alias++)
        if (alias->op && strcmp(alias->op, name) == 0)
            fprintf(out, "'%s', ", alias->name);
}

static void put_variant(FILE *out, const family *kin, const lk_variant *variant)
{
    bool is_usual = kin->usual && strcmp(kin->usual, variant->name) == 0;
    fprintf(out, "{if: {required: [%s], properties: {%s: {enum: [", is_usual ? "" : kin->selector,
            kin->selector);
    put_names(out, kin, variant->name);
    fprintf(out, "%s]}}}, then: {", is_usual ? "null" : "");
    if (variant->doc) {
        fputs("description: ", out);
        put_quoted(out, variant->doc);
        fputs(", ", out);
    }
    put_keys(out, kin->section, variant->tables);
    fputs("}}, ", out);
}

static void define_family(FILE *out, const family *kin)
{
    lk_variant variant;
    fprintf(out, "%s_name: {enum: [%s", kin->section, kin->usual ? "null, " : "");
    for (size_t i = 0; (variant = kin->variant_at(i)).name; i++)
        put_names(out, kin, variant.name);
    fprintf(out, "]}, %s: {type: object, required: [%s], properties: {%s: {anyOf: [", kin->section,
            kin->usual ? "" : kin->selector, kin->selector);
    put_reference(out, lk_phrase_of("%s_name", kin->section).text);
    fprintf(out, "%s]}}, allOf: [", kin->is_open ? "{type: string}" : "");
    for (size_t i = 0; (variant = kin->variant_at(i)).name; i++)
        put_variant(out, kin, &variant);
    fputs("]}, ", out);
}

/* Only a job with plug-ins may name an op that is not built in. */
static const char OPS_OF_A_JOB[] =
    "if: {anyOf: [{required: [plugins]}, {required: [model], properties: {model: {required: "
    "[plugin]}}}]}, else: {$ref: '#/definitions/built_in'}, ";

static void define_built_in(FILE *out)
{
    fputs("built_in: {items: ", out);
    put_reference(out, "built_in");
    fputs("properties: {op: ", out);
    put_reference(out, "layer_name");
    for (size_t i = 0; i < LK_COUNT(insides); i++) {
        const char *inside = insides[i].definition;
        if (strcmp(inside, "layer") == 0 || strcmp(inside, "model") == 0) {
            fprintf(out, "%s: ", insides[i].key);
            put_reference(out, "built_in");
        }
    }
    fputs("}}, ", out);
}

#define TABLES(...) ((const lk_option *const[]){__VA_ARGS__, NULL})

static void put_schema(FILE *out)
{
    const family families[] = {
        {"source", "format", lk_source_variant},
        {"transform", "op", lk_transform_variant},
        {"layer", "op", lk_layer_variant, .aliases = lk_aliases, .is_open = true},
        {"learner", "type", lk_learner_variant},
        {"schedule", "type", lk_schedule_variant},
        {"distributed", "strategy", lk_strategy_variant, lk_strategy_of(NULL)->name},
    };
    fprintf(out,
            "{$schema: 'http://json-schema.org/draft-07/schema#', title: 'A job of Lockstep %s', ",
            LK_VERSION);
    put_keys(out, "job", TABLES(lk_job_options));
    fprintf(out, "%sdefinitions: {", OPS_OF_A_JOB);
    fputs("inputs: {type: object, minProperties: 1, additionalProperties: ", out);
    put_reference(out, "input");
    fputs("}, weights: {anyOf: [{type: string}, ", out);
    put_reference(out, "weights_file");
    fputs("]}, ", out);
    define_mapping(out, "input", TABLES(lk_op_input.attributes));
    define_mapping(out, "data", TABLES(lk_reading_options, lk_order_options, lk_split_options));
    define_mapping(out, "model", TABLES(lk_model_options));
    define_mapping(out, "weights_file", TABLES(lk_model_weights_options));
    define_mapping(out, "training", TABLES(lk_training_options));
    define_mapping(out, "validation", TABLES(lk_validation_options));
    define_mapping(out, "plateau", TABLES(lk_plateau_options));
    define_mapping(out, "checkpoint", TABLES(lk_checkpoint_options));
    for (size_t i = 0; i < LK_COUNT(families); i++)
        define_family(out, &families[i]);
    define_built_in(out);
    fputs("}}", out);
}

static lk_status make_schema(lk_attr **schema)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (out)
        put_schema(out);
    lk_status status = out && fclose(out) == 0 ? lk_yaml_parse_value(NULL, text, schema)
                                               : lk_fail(LK_ERR_NOMEM, "out of memory");
    free(text);
    return status;
}

lk_status lk_job_schema(lk_log_fn *each, void *user)
{
    if (!each)
        return lk_fail(LK_ERR_ARGUMENT, "lk_job_schema: each is NULL");
    lk_attr *schema = NULL;
    lk_status status = make_schema(&schema);
    if (status == LK_OK)
        status = lk_json_tell(schema, each, user);
    lk_attr_free(schema);
    return status;
}
