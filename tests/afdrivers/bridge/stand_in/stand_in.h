// The least of libcamera's Raspberry Pi controller that the plug-in compiles against. It serves
// the tests that run without qemu; tools/testbeds uses the real headers and the real IPA.
#pragma once

#include <any>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

// The plug-in keeps the camera's time, so that the tests do not depend on the machine's speed.
namespace std::chrono {
struct camera_clock : steady_clock { static time_point now(); };
}
#define steady_clock camera_clock

using Nanoseconds = std::chrono::duration<double, std::nano>;
enum class AfState { Idle, Scanning, Focused, Failed };
enum class AfPauseState { Running, Pausing, Paused };
struct AfStatus { AfState state; AfPauseState pauseState; std::optional<int> lensSetting; };
struct CameraMode { int cropX, cropY, width, height; double scaleX, scaleY; };
struct DeviceStatus { Nanoseconds exposureTime, lineLength; int frameLength; double analogueGain; };
struct Box { int x, y, width, height; };

struct TuningNode {
	std::string scalar;
	std::vector<TuningNode> list;
	std::map<std::string, TuningNode> table;

	bool isDictionary() const { return !table.empty(); }
	bool isList() const { return !list.empty(); }
	const auto &asDict() const { return table; }
	const auto &asList() const { return list; }
	const TuningNode &operator[](const char *key) const { return table.at(key); }
	const TuningNode &operator[](int index) const { return list.at(index); }
	template<typename T> std::optional<T> get() const
	{
		if constexpr (std::is_same_v<T, std::string>)
			return scalar;
		else
			return std::stod(scalar);
	}
};

namespace RPiController {

template<typename T> struct Cells {
	struct Shape { int width, height; } shape;
	struct Cell { T val; };
	std::vector<Cell> cells;

	Shape size() const { return shape; }
	unsigned int numRegions() const { return cells.size(); }
	const Cell &get(unsigned int index) const { return cells[index]; }
};
struct PdafData { uint16_t conf; int16_t phase; };
using PdafRegions = Cells<PdafData>;
struct Statistics { Cells<uint64_t> focusRegions; };
using StatisticsPtr = std::shared_ptr<Statistics>;

struct Metadata : std::mutex {
	std::map<std::string, std::any> items;
	template<typename T> void set(const std::string &key, T value) { items[key] = value; }
	template<typename T> T *getLocked(const std::string &key) { return std::any_cast<T>(&items[key]); }
};

struct Controller { bool statsInline; };

struct Algorithm {
	Controller *owner;
	Algorithm(Controller *controller) : owner(controller) {}
	virtual ~Algorithm() = default;
	virtual const char *name() const = 0;
	virtual int read(const TuningNode &) = 0;
	virtual void switchMode(const CameraMode &, Metadata *) = 0;
	virtual void prepare(Metadata *) = 0;
	virtual void process(StatisticsPtr &, Metadata *) = 0;
	const Controller &getHardwareConfig() const { return *owner; }
};

struct AfAlgorithm : Algorithm {
	using Algorithm::Algorithm;
	enum AfRange : int {};
	enum AfSpeed : int {};
	enum AfMode : int { AfModeManual, AfModeAuto, AfModeContinuous };
	enum AfPause : int { AfPauseResume = 2 };
	virtual void setRange(AfRange) = 0;
	virtual void setSpeed(AfSpeed) = 0;
	virtual void setMetering(bool) = 0;
	virtual void setWindows(std::span<const Box>) = 0;
	virtual void setMode(AfMode) = 0;
	virtual AfMode getMode() const = 0;
	virtual double getDefaultLensPosition() const = 0;
	virtual void getLensLimits(double &, double &) const = 0;
	virtual bool setLensPosition(double, int32_t *, bool) = 0;
	virtual std::optional<double> getLensPosition() const = 0;
	virtual void triggerScan() = 0;
	virtual void cancelScan() = 0;
	virtual void pause(AfPause) = 0;
};

using AlgoCreateFunc = Algorithm *(*)(Controller *);
struct RegisterAlgorithm { RegisterAlgorithm(const char *name, AlgoCreateFunc create); };
const std::map<std::string, AlgoCreateFunc> &getAlgorithms();

} // namespace RPiController
