// Preloaded by `afcore attach`. When a program opens a Raspberry Pi IPA module, this opens the
// plug-in that was built for that very file. It needs only libc, so other programs are unaffected.

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

namespace {

using Dlopen = void *(*)(const char *, int) noexcept;

// Not inlined, since its buffers would keep `dlopen` from ending in a tail call.
__attribute__((noinline)) void *openWithPlugin(Dlopen open, const char *path, int flags)
{
	void *module = open(path, flags);
	struct stat file;
	Dl_info self;
	if (!module || stat(path, &file) || !dladdr(reinterpret_cast<void *>(&openWithPlugin), &self))
		return module;

	// The name holds the module's size and time, so an upgraded module finds no plug-in.
	char plugin[PATH_MAX];
	int folderLength = strrchr(self.dli_fname, '/') - self.dli_fname;
	snprintf(plugin, sizeof plugin, "%.*s/for-%lld-%lld-%s", folderLength, self.dli_fname,
		 static_cast<long long>(file.st_size), static_cast<long long>(file.st_mtime),
		 strrchr(path, '/') + 1);
	if (!open(plugin, RTLD_NOW | RTLD_LOCAL))
		fprintf(stderr,
			"afcore: the bridge does not fit %s, so libcamera's own autofocus runs; "
			"run `afcore bridge build` (%s)\n",
			path, dlerror());
	return module;
}

} // namespace

extern "C" __attribute__((visibility("default"))) void *dlopen(const char *path, int flags) noexcept
{
	auto open = reinterpret_cast<Dlopen>(dlsym(RTLD_NEXT, "dlopen"));
	const char *name = path ? strrchr(path, '/') : nullptr;
	if (name && !strncmp(name, "/ipa_rpi_", strlen("/ipa_rpi_")))
		return openWithPlugin(open, path, flags);
	// A tail call: glibc searches the RUNPATH of whichever library it will return to.
	return open(path, flags);
}
