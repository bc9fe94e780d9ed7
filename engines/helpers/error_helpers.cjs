// Harness scripts written for gh-aw load a module of this name from their own folder.
exports.getErrorMessage = error => (typeof error?.message === "string" ? error.message : String(error));
