/* How a user asks for a model to be loaded. */
#ifndef LK_FORMATS_REQUEST_H
#define LK_FORMATS_REQUEST_H

#include "base/options.h"
#include "formats/importer.h"

#define LK_REQUEST_OPTIONS                                                                        \
    {"shapes", LK_OPTION_MAP, "{}", "of inputs whose sizes the file leaves open"},                \
    {                                                                                             \
        "outputs", LK_OPTION_TEXT, "[]", "names of outputs or nodes", .list_limit = LK_ANY_LENGTH \
    }

/* Starts zeroed. */
typedef struct lk_model_request {
    lk_attr *options;
    LK_LIST(lk_given_input) given;
    lk_names wanted;
    lk_import import; /* without the bytes */
} lk_model_request;

/* `table` has LK_REQUEST_OPTIONS. Free the request even after a failure. */
lk_status lk_model_request_read(lk_model_request *request, const char *options,
                                const lk_option *table, const char *owner);

/* Makes the wanted names the outputs of the model that was loaded, if there are any. */
lk_status lk_model_request_cut(const lk_model_request *request, lk_graph *model);
void lk_model_request_free(lk_model_request *request);

#endif
