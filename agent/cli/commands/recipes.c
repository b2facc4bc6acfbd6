#include "base/json.h"
#include "cli/output.h"
#include "cli/recipe.h"
#include "cli/subcommand.h"

static void print_recipe(const json_t *recipe)
{
    struct buffer params = {0};
    size_t index;
    const json_t *param;
    json_array_foreach (json_object_get(recipe, "params"), index, param)
        buffer_printf(&params, "  %s=%s", json_text_of(param, "name"), json_text_of(param, "default"));
    output_line("%-20s %s", json_text_of(recipe, "name"), json_text_of(recipe, "summary"));
    if (params.size)
        output_line("%-20s %s", "", buffer_text(&params));
    buffer_free(&params);
}

static int run(struct invocation *invocation)
{
    json_t *recipes = json_array();
    for (const struct embedded_file *file = recipe_files; file->name; file++) {
        if (json_array_append_new(recipes, recipe_describe(file)) != 0) {
            struct error err;
            json_decref(recipes);
            error_no_memory(&err);
            return output_failure(&err);
        }
    }
    if (invocation->json)
        output_json(recipes);
    for (size_t i = 0; !invocation->json && i < json_array_size(recipes); i++)
        print_recipe(json_array_get(recipes, i));
    json_decref(recipes);
    return EXIT_DONE;
}

const struct subcommand recipes_command = {
    .name = "recipes",
    .section = HELP_RULES,
    .operands = "",
    .summary = "List the ready-made scripts, with their parameters",
    .details = "Give a recipe's name to `run` in place of a script, and change a parameter with --set NAME=VALUE.",
    .example = "flightrec recipes",
    .takes = TAKES_JSON,
    .run = run,
};
