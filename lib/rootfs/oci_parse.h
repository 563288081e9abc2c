/* Parses the JSON documents of a container image. Runs in the child of oci_document_read(). */
#pragma once

#include "rootfs/oci_document.h"
#include "json/json.h"

int oci_parse(const struct oci_input *input, struct oci_document *document, struct error *err);
/* Parses the field `config` of an image's configuration, which may be null. In oci_settings.c. */
int oci_parse_settings(const struct json *settings, struct oci_document *document,
		       struct error *err);
