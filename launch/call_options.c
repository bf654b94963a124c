#include "launch/call_options.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void put_quoted(FILE *text, const char *word, size_t length)
{
    fputc('"', text);
    for (size_t i = 0; i < length; i++) {
        bool is_special = word[i] == '"' || word[i] == '\\' || (unsigned char)word[i] < ' ';
        fprintf(text, is_special ? "\\x%02x" : "%c", word[i]);
    }
    fputc('"', text);
}

static void put_text(FILE *text, const char *key, const char *word)
{
    if (!word)
        return;
    fprintf(text, "%s: ", key);
    put_quoted(text, word, strlen(word));
    fputs(", ", text);
}

static void put_number(FILE *text, const char *key, const char *word)
{
    if (word && isdigit((unsigned char)word[strspn(word, "-.")]) &&
        !word[strspn(word, "0123456789.e+-")])
        fprintf(text, "%s: %s, ", key, word);
    else
        put_text(text, key, word);
}

static void put_string(FILE *text, const char *word)
{
    put_quoted(text, word, strlen(word));
}

/* With or without their brackets. What is no list of numbers is left for the library to refuse. */
static void put_sizes(FILE *text, const char *word)
{
    if (word[strspn(word, "0123456789-, []")])
        put_string(text, word);
    else
        fprintf(text, *word == '[' ? "%s" : "[%s]", word);
}

/* With `put_value`, the words are NAME=VALUE, and make a mapping. Otherwise they make a list. */
static void put_words(FILE *text, const char *key, const word_list *words,
                      void (*put_value)(FILE *, const char *))
{
    if (!words->count)
        return;
    fprintf(text, "%s: %c", key, put_value ? '{' : '[');
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        size_t length = put_value ? strcspn(word, "=") : strlen(word);
        put_quoted(text, word, length);
        if (put_value) {
            fputs(": ", text);
            put_value(text, word + length + 1);
        }
        fputs(", ", text);
    }
    fprintf(text, "%c, ", put_value ? '}' : ']');
}

char *call_options(const arguments *args)
{
    char *options = NULL;
    size_t size;
    FILE *text = open_memstream(&options, &size);
    if (!text)
        return NULL;
    fputc('{', text);
    put_words(text, "inputs", &args->inputs, put_string);
    put_words(text, "outputs", &args->outputs, NULL);
    put_words(text, "shapes", &args->shapes, put_sizes);
    put_words(text, "rename", &args->renames, put_string);
    put_text(text, "format", args->dot ? "dot" : args->format);
    put_text(text, "weights", args->weights);
    fputs(args->partial ? "strict: false, " : "", text);
    fputs(args->summary ? "summary: true, " : "", text);
    put_text(text, "title", args->title);
    put_text(text, "split", args->split);
    put_number(text, "limit", args->limit);
    fputs(args->lengths ? "lengths: true, " : "", text);
    fputs(args->indices ? "indices: true, " : "", text);
    fputs(args->external_data ? "external_data: true, " : "", text);
    put_number(text, "steps", args->steps);
    put_number(text, "minibatch", args->minibatch);
    put_number(text, "threads", args->threads);
    put_number(text, "from", args->from);
    put_number(text, "to", args->to);
    put_number(text, "warm_up", args->warm_up);
    put_number(text, "repeats", args->repeats);
    put_number(text, "seconds", args->seconds);
    put_number(text, "latency", args->latency);
    put_number(text, "bandwidth", args->bandwidth);
    put_text(text, "out", args->command == COMMAND_BENCH ? args->out : NULL);
    put_text(text, "device", args->device);
    fputc('}', text);
    if (fclose(text) == 0)
        return options;
    free(options);
    return NULL;
}
