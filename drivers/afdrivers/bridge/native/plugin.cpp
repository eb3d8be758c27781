// Takes the place of `rpi.af` in libcamera's Raspberry Pi IPA. It passes controls and statistics to
// afcore, and afcore's lens code and state back. Without an answer in time, the lens holds.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <mutex>
#include <utility>
#include <vector>

#include "af_algorithm.h"
#include "af_status.h"
#include "channel.h"
#include "json.h"
#include "pdaf_data.h"

namespace afcore {
namespace {

using namespace RPiController;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr char Name[] = "rpi.af";
constexpr int OpeningDeadlineMs = 1000; // before the first frame, when nothing is held up
constexpr auto Patience = 1s; // after this much silence, a scan counts as failed
constexpr size_t MaxWindows = 64;

// These types and names differ between releases of libcamera.
template<typename Result, typename Class, typename Argument>
Argument argumentOf(Result (Class::*)(Argument));
using Tuning = decltype(argumentOf(&Algorithm::read));
using Windows = decltype(argumentOf(&AfAlgorithm::setWindows));

template<typename Status>
double exposureNs(const Status &status)
{
	if constexpr (requires { status.exposureTime; })
		return status.exposureTime.count();
	else
		return status.shutterSpeed.count();
}

class Bridge : public AfAlgorithm
{
public:
	Bridge(Controller *controller, const char *socket, int deadlineMs)
		: AfAlgorithm(controller), channel_(socket), deadlineMs_(deadlineMs) {}

	const char *name() const override { return Name; }

	int read(Tuning tuning) override
	{
		// Releases up to 0.5.0 write a code as they start, whether or not afcore has given one.
		reply_.code = tuning["map"][1].template get<double>().value_or(445);
		queue("tuning", json::tree(tuning));
		exchange();
		return 0;
	}

	void switchMode(const CameraMode &mode, Metadata *) override
	{
		queue("mode", json::numbers(mode.cropX, mode.cropY, mode.width * mode.scaleX,
					    mode.height * mode.scaleY, mode.height,
					    getHardwareConfig().statsInline));
		exchange();
		contrast_.clear();
		exposed_ = written_;
		streaming_ = false;
	}

	void process(StatisticsPtr &statistics, Metadata *) override
	{
		contrast_ = json::grid(statistics->focusRegions, [](uint64_t value) { return value; });
	}

	void prepare(Metadata *metadata) override
	{
		streaming_ = true;
		runs_++;
		exchange(describe(*metadata));
		AfStatus status = {};
		status.state = state();
		status.pauseState = pauseState_;
		if (answered_) {
			status.lensSetting = reply_.code;
			exposed_ = written_ = reply_.position;
		}
		metadata->set("af.status", status);
	}

	void setRange(AfRange range) override { queue("AfRange", range); }
	void setSpeed(AfSpeed speed) override { queue("AfSpeed", speed); }
	void setMetering(bool useWindows) override { queue("AfMetering", useWindows); }

	void setWindows(Windows windows) override
	{
		std::string items;
		for (const auto &w : windows.first(std::min(windows.size(), MaxWindows)))
			json::append(items, json::numbers(w.x, w.y, w.width, w.height));
		queue("AfWindows", "[" + items + "]");
	}

	// These four also set what is reported until afcore has answered them.
	void setMode(AfMode mode) override
	{
		queue("AfMode", mode);
		if (mode != mode_)
			presume(mode == AfModeContinuous ? AfState::Scanning : AfState::Idle);
		mode_ = mode;
	}

	void triggerScan() override
	{
		queue("AfTrigger", 0);
		presume(AfState::Scanning);
	}

	void cancelScan() override
	{
		queue("AfTrigger", 1);
		presume(state_ == AfState::Scanning ? AfState::Idle : state_);
	}

	void pause(AfPause pause) override
	{
		queue("AfPause", pause);
		// A late answer may yet move the lens.
		auto paused = channel_.alive() ? AfPauseState::Pausing : AfPauseState::Paused;
		if (pause == AfPauseResume || pauseState_ == AfPauseState::Running)
			presume(state_, pause == AfPauseResume ? AfPauseState::Running : paused);
	}

	AfMode getMode() const override { return mode_; }

	// The IPA asks once for each frame, including those that it does not run us for.
	std::optional<double> getLensPosition() const override
	{
		frames_++;
		return std::exchange(exposed_, written_);
	}

	// Each release has some of these four, so none is marked `override`.
	double getDefaultLensPosition() const { return reply_.start; }

	void getLensLimits(double &far, double &near) const
	{
		far = reply_.far;
		near = reply_.near;
	}

	bool setLensPosition(double dioptres, int32_t *code) { return setLensPosition(dioptres, code, false); }

	// `starting` asks for the default position, which afcore's answers hold until the lens has moved.
	bool setLensPosition(double dioptres, int32_t *code, bool starting)
	{
		bool obeyed = starting || (mode_ == AfModeManual && !std::isnan(dioptres));
		if (obeyed && !starting) {
			queue("LensPosition", std::llround(std::clamp(dioptres, -1e6, 1e6) * 1e6));
			exchange();
		}
		if (code)
			*code = reply_.code;
		if (!obeyed || !answered_)
			return false;
		written_ = reply_.position;
		if (!exposed_)
			exposed_ = written_;
		return true;
	}

private:
	void queue(const std::string &key, long long value) { queue(key, std::to_string(value)); }

	void queue(const std::string &key, const std::string &value)
	{
		std::erase_if(queued_, [&](const auto &entry) { return entry.first == key; });
		queued_.emplace_back(key, value);
	}

	void presume(AfState state, AfPauseState pauseState = AfPauseState::Running)
	{
		state_ = state;
		pauseState_ = pauseState;
		presuming_ = true;
	}

	AfState state() const
	{
		bool lost = !channel_.alive() || (channel_.waiting() && Clock::now() - sent_ > Patience);
		bool tracking = mode_ == AfModeContinuous && pauseState_ != AfPauseState::Paused;
		return lost && (tracking || state_ == AfState::Scanning) ? AfState::Failed : state_;
	}

	std::string describe(Metadata &metadata)
	{
		std::scoped_lock lock(metadata);
		const auto *device = metadata.getLocked<DeviceStatus>("device.status");
		if (!device)
			return "";
		std::chrono::nanoseconds now = Clock::now().time_since_epoch();
		std::string items = "\"frame\":" +
			json::numbers(runs_, frames_, now.count(), exposureNs(*device),
				      device->analogueGain * 1e6, device->lineLength.count(),
				      device->frameLength, channel_.waiting() || late_);
		if (const auto *pdaf = metadata.getLocked<PdafRegions>("pdaf.regions")) {
			items += ",\"phase\":" + json::grid(*pdaf, [](PdafData cell) { return cell.phase; });
			items += ",\"confidence\":" + json::grid(*pdaf, [](PdafData cell) { return cell.conf; });
		}
		if (!contrast_.empty())
			items += ",\"contrast\":" + std::exchange(contrast_, "");
		return items;
	}

	// Sends what is queued, and a frame. While afcore is behind, frames are dropped without a wait.
	void exchange(const std::string &frame = "")
	{
		late_ |= channel_.waiting();
		take(channel_.receive(0));
		if (!channel_.alive() || channel_.waiting())
			return;
		std::string items;
		for (const auto &[key, value] : std::exchange(queued_, {}))
			json::append(items, json::text(key) + ":" + value);
		if (!frame.empty()) {
			json::append(items, frame);
			late_ = false;
		}
		channel_.send("{" + items + "}");
		sent_ = Clock::now();
		presuming_ = false;
		take(channel_.receive(streaming_ ? deadlineMs_ : std::max(deadlineMs_, OpeningDeadlineMs)));
	}

	void take(const std::optional<Reply> &reply)
	{
		if (!reply)
			return;
		reply_ = *reply;
		answered_ = true;
		if (presuming_) // it dates from before a control
			return;
		mode_ = static_cast<AfMode>(reply_.mode);
		state_ = static_cast<AfState>(reply_.state);
		pauseState_ = static_cast<AfPauseState>(reply_.pauseState);
	}

	Channel channel_;
	const int deadlineMs_;
	Clock::time_point sent_;
	std::vector<std::pair<std::string, std::string>> queued_;
	std::string contrast_;

	Reply reply_ = { 0, 0, 0, 0, 0, 0, 32, 1 }; // libcamera's range for a lens that it does not know
	AfMode mode_ = AfModeManual;
	AfState state_ = AfState::Idle;
	AfPauseState pauseState_ = AfPauseState::Running;
	bool answered_ = false, presuming_ = false, streaming_ = false, late_ = false;

	// The last position sent to the lens, and the one that the frame in hand was exposed at.
	std::optional<double> written_;
	mutable std::optional<double> exposed_;
	mutable uint64_t frames_ = 0;
	uint64_t runs_ = 0;
};

const AlgoCreateFunc createStock = getAlgorithms().at(Name);

Algorithm *create(Controller *controller)
{
	const char *socket = getenv("AFCORE_BRIDGE_SOCKET");
	const char *deadlineMs = getenv("AFCORE_BRIDGE_DEADLINE_MS");
	if (!socket || !deadlineMs)
		return createStock(controller);
	return new Bridge(controller, socket, std::max(atoi(deadlineMs), 0));
}

// The IPA module has registered its own by now, and the last registration wins.
const RegisterAlgorithm registration(Name, &create);

} // namespace
} // namespace afcore
