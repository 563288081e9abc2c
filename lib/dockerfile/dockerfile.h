/* Parses Dockerfiles, as space-dockerfile(5) describes them. Nothing here does any I/O. */
#pragma once

#include "base/buf.h"
#include "base/list.h"
#include "dockerfile/problems.h"

#define MAX_DOCKERFILE (1 << 20)
#define MAX_INSTRUCTIONS 2048

enum keyword {
	KEYWORD_FROM,
	KEYWORD_RUN,
	KEYWORD_COPY,
	KEYWORD_ADD,
	KEYWORD_ENV,
	KEYWORD_ARG,
	KEYWORD_WORKDIR,
	KEYWORD_USER,
	KEYWORD_SHELL,
	KEYWORD_ONBUILD,
	KEYWORD_CMD,
	KEYWORD_ENTRYPOINT,
	KEYWORD_METADATA, /* any instruction that has no effect on a sandbox */
};

struct heredoc {
	char *marker; /* the word that introduced it, such as <<-"EOF" */
	char *name, *body;
	bool literal; /* its name was quoted, so its body is not expanded */
};

struct instruction {
	enum keyword keyword;
	const char *name;
	size_t line;
	struct list flags; /* NAME=VALUE, without quotes and not yet expanded */
	char *text;	   /* the rest, on one line; for ONBUILD, with its here-documents */
	struct list array; /* the items of `text`, if that is a JSON array of strings */
	struct heredoc *heredocs;
	size_t heredoc_count;
	bool is_trigger; /* it comes from an ONBUILD in what the stage starts from */
};

struct dockerfile {
	char escape;
	struct list ignored; /* the directives that have no effect */
	struct instruction *instructions;
	size_t count;
};

#define autodockerfile CLEANUP(dockerfile_free)

/* parse.c */

/*
 * Adds to PROBLEMS each instruction or flag that is malformed or unknown, and leaves it out of
 * FILE. Their messages start with "NAME:LINE", or with NAME if they concern the whole file.
 */
void dockerfile_parse(const char *name, const struct buf *text, struct dockerfile *file,
		      struct problems *problems);
/* Parses TRIGGER, the text of an ONBUILD, and appends it to FILE as an instruction on LINE. */
int dockerfile_add_trigger(struct dockerfile *file, const char *trigger, size_t line,
			   struct error *err);
void dockerfile_free(struct dockerfile *file);

/* words.c */

/* Splits TEXT at white space that is neither quoted nor escaped. Quotes and escapes are kept. */
void words_split(const char *text, char escape, struct list *words);
/* Returns a new string: WORD with VARIABLES expanded and quotes removed. Returns NULL on error. */
char *word_expand(const char *word, char escape, const struct list *variables, struct error *err);
/* Returns whether expanding WORD looks up a variable that is not among the VARIABLES. */
bool word_has_unset_variable(const char *word, char escape, const struct list *variables);
/* Like word_expand(), for the body of a here-document, in which quotes are ordinary characters. */
char *heredoc_expand(const char *body, const struct list *variables, struct error *err);
/* Parses the value of a flag such as --link. Returns false if TEXT is neither true nor false. */
bool boolean_parse(const char *text, bool *value);
