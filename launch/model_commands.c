#include "launch/model_commands.h"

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
    if (word && !word[strspn(word, "0123456789")])
        fprintf(text, "%s: %s, ", key, word);
    else
        put_text(text, key, word);
}

/* Words of the form NAME=VALUE make a mapping, and others a list. */
static void put_words(FILE *text, const char *key, const word_list *words, bool are_pairs)
{
    if (!words->count)
        return;
    fprintf(text, "%s: %c", key, are_pairs ? '{' : '[');
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        if (are_pairs) {
            size_t length = strcspn(word, "=");
            put_quoted(text, word, length);
            fputs(": ", text);
            word += length + 1;
        }
        put_quoted(text, word, strlen(word));
        fputs(", ", text);
    }
    fprintf(text, "%c, ", are_pairs ? '}' : ']');
}

char *model_options(const arguments *args)
{
    char *options = NULL;
    size_t size;
    FILE *text = open_memstream(&options, &size);
    if (!text)
        return NULL;
    fputc('{', text);
    put_words(text, "inputs", &args->inputs, true);
    put_words(text, "outputs", &args->outputs, false);
    put_number(text, "minibatch", args->minibatch);
    put_number(text, "threads", args->threads);
    put_text(text, "device", args->device);
    fputc('}', text);
    if (fclose(text) == 0)
        return options;
    free(options);
    return NULL;
}
