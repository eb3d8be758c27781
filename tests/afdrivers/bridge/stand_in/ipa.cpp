// Calls the registered `rpi.af` in the order that the real IPA does. `camera.py` drives it.
#include <cmath>

#include "stand_in.h"

using namespace RPiController;

static std::map<std::string, AlgoCreateFunc> registry = {
	{ "rpi.af", [](Controller *) -> Algorithm * { return nullptr; } },
};
RegisterAlgorithm::RegisterAlgorithm(const char *name, AlgoCreateFunc create) { registry[name] = create; }
const std::map<std::string, AlgoCreateFunc> &RPiController::getAlgorithms() { return registry; }

static std::chrono::nanoseconds cameraTime;
std::chrono::camera_clock::time_point std::chrono::camera_clock::now() { return time_point(cameraTime); }

extern "C" {

// Null stands for libcamera's own algorithm.
AfAlgorithm *open_camera(int statsInline, double *limits)
{
	auto *af = dynamic_cast<AfAlgorithm *>(registry["rpi.af"](new Controller{ !!statsInline }));
	if (!af)
		return nullptr;
	TuningNode tuning;
	tuning.table["map"].list = { { "0.0" }, { "445" }, { "15.0" }, { "925" } };
	tuning.table["ranges"].table["normal"].table["default"].scalar = "1.5";
	tuning.table["a \"quoted\" key"].scalar = "line\nbreak";
	af->read(tuning);
	af->getLensLimits(limits[0], limits[1]);
	return af;
}

void close_camera(AfAlgorithm *af) { delete af; }

// These two return the code that was written to the lens, or -1.
int start(AfAlgorithm *af)
{
	af->switchMode({ 0, 0, 2304, 1296, 2, 2 }, nullptr);
	int32_t code;
	return !af->getLensPosition() && af->setLensPosition(af->getDefaultLensPosition(), &code, true) ? code : -1;
}

int set_lens_position(AfAlgorithm *af, double dioptres)
{
	int32_t code;
	return af->setLensPosition(dioptres, &code, false) ? code : -1;
}

void set_windows(AfAlgorithm *af, const Box *windows, int count) { af->setWindows({ windows, size_t(count) }); }

void set_control(AfAlgorithm *af, const char *text, int value)
{
	std::string name = text;
	if (name == "AfMode")
		af->setMode(AfAlgorithm::AfMode(value));
	else if (name == "AfRange")
		af->setRange(AfAlgorithm::AfRange(value));
	else if (name == "AfSpeed")
		af->setSpeed(AfAlgorithm::AfSpeed(value));
	else if (name == "AfMetering")
		af->setMetering(value);
	else if (name == "AfPause" && af->getMode() == AfAlgorithm::AfModeContinuous)
		af->pause(AfAlgorithm::AfPause(value));
	else if (name == "AfTrigger" && af->getMode() == AfAlgorithm::AfModeAuto)
		value ? af->cancelScan() : af->triggerScan();
}

// `out` gets the lens code or -1, AfState, AfPauseState and LensPosition.
void frame(AfAlgorithm *af, int index, const PdafData *phase, const uint64_t *contrast, double *out)
{
	cameraTime = index * std::chrono::nanoseconds(13361 * 2495);
	out[3] = af->getLensPosition().value_or(NAN);
	Metadata metadata;
	metadata.set("device.status", DeviceStatus{ Nanoseconds(10e6), Nanoseconds(13361), 2495, 1.5 });
	PdafRegions regions = { { 16, 12 } };
	for (int i = 0; i < 192; i++)
		regions.cells.push_back({ phase[i] });
	metadata.set("pdaf.regions", regions);
	auto statistics = std::make_shared<Statistics>(Statistics{ { { 8, 8 } } });
	for (int i = 0; i < 64; i++)
		statistics->focusRegions.cells.push_back({ contrast[i] });

	if (af->owner->statsInline)
		af->process(statistics, &metadata);
	af->prepare(&metadata);
	if (!af->owner->statsInline)
		af->process(statistics, &metadata);
	const AfStatus &status = *metadata.getLocked<AfStatus>("af.status");
	out[0] = status.lensSetting.value_or(-1);
	out[1] = int(status.state);
	out[2] = int(status.pauseState);
}
}
