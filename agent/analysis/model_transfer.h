/* model_transfer.h: gives a model to the analysers, in the form that lua/analysers/library/model.lua takes. */
#pragma once
#include "analysis/analyst.h"
#include "analysis/model.h"

/* The built-in analysers run as soon as it is whole. */
bool model_transfer(struct model *model, struct analyst *analyst, struct error *err);
