// Stands in for libcamera's pipeline handler: it loads a Raspberry Pi IPA module and makes the calls
// that a line of standard input asks for. `pipeline.py` writes those lines and fills the buffers.
//
//   CAMERA open TUNING BUFFER_FILE
//   CAMERA start WIDTH HEIGHT LINE_PIXELS PIXEL_RATE CROP_X CROP_Y CROP_W CROP_H [CONTROL COUNT VALUE...]...
//   CAMERA frame TIMESTAMP_NS NOW_NS EXPOSURE_LINES GAIN_CODE VBLANK [CONTROL COUNT VALUE...]...
//   CAMERA close
//
// Each is answered by one line of NAME=VALUE: the metadata, and what the IPA sent to the devices.

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/v4l2-controls.h>
#include <sys/mman.h>
#include <unistd.h>

#include <deque>
#include <iostream>
#include <sstream>

#include <backend/backend.hpp>
#include <frontend/frontend.hpp>
#include <libcamera/control_ids.h>
#include <libcamera/ipa/raspberrypi_ipa_interface.h>

using namespace libcamera;
using namespace libcamera::ipa::RPi;

namespace {

constexpr unsigned int BufferBytes = 32768, Embedded = 1, Statistics = 2, SensorDelay = 3;
constexpr int FirstIspControl = V4L2_CID_USER_BASE + 0x10e0;
int64_t nowNs;

SharedFD sharedMemory(size_t bytes, void **address = nullptr)
{
	int fd = memfd_create("isp", 0);
	if (ftruncate(fd, bytes))
		abort();
	if (address)
		*address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	return SharedFD(std::move(fd));
}

ControlInfoMap deviceControls(const std::map<int, std::pair<int, int>> &ranges)
{
	static ControlIdMap ids;
	ControlInfoMap::Map map;
	for (const auto &[id, range] : ranges) {
		if (!ids.count(id))
			ids[id] = new ControlId(id, "", "v4l2", ControlTypeInteger32, ControlId::Direction::In);
		map.emplace(ids[id], ControlInfo(range.first, range.second, range.first));
	}
	return ControlInfoMap(std::move(map), ids);
}

ControlList readControls(std::istream &in)
{
	ControlList list(controls::controls);
	std::string name;
	for (size_t count; in >> name >> count;) {
		std::vector<double> v(count);
		for (double &value : v)
			in >> value;
		if (name == "FrameDurationLimits") {
			list.set(controls::FrameDurationLimits, { int64_t(v[0]), int64_t(v[1]) });
		} else if (name == "LensPosition") {
			list.set(controls::LensPosition, v[0]);
		} else if (name == "AfWindows") {
			std::vector<Rectangle> windows;
			for (size_t i = 0; i < count; i += 4)
				windows.emplace_back(v[i], v[i + 1], v[i + 2], v[i + 3]);
			list.set(controls::AfWindows, windows);
		} else {
			for (const auto &[id, control] : controls::controls)
				if (control->name() == name)
					list.set(id, ControlValue(int32_t(v[0])));
		}
	}
	return list;
}

void reportSensor(const ControlList &list)
{
	for (auto [name, id] : { std::pair{ "lines", V4L2_CID_EXPOSURE }, { "gain", V4L2_CID_ANALOGUE_GAIN },
				 { "vblank", V4L2_CID_VBLANK } })
		if (list.contains(id))
			std::cout << name << '=' << list.get(id).get<int32_t>() << ' ';
}

void reportLens(const ControlList &list)
{
	if (list.contains(V4L2_CID_FOCUS_ABSOLUTE))
		std::cout << "code=" << list.get(V4L2_CID_FOCUS_ABSOLUTE).get<int32_t>() << ' ';
}

void reportMetadata(const ControlList &list)
{
	for (const auto &[id, value] : list)
		if (!value.isArray() && value.type() != ControlTypeBool)
			std::cout << controls::controls.at(id)->name() << '=' << value.toString() << ' ';
}

class Camera
{
public:
	Camera(void *module, std::istream &in)
		: ipa_(static_cast<IPARPiInterface *>(reinterpret_cast<IPAInterface *(*)()>(dlsym(module, "ipaCreate"))()))
	{
		std::string tuning, buffers;
		in >> tuning >> buffers;
		ipa_->setLensControls.connect(reportLens);
		ipa_->metadataReady.connect(reportMetadata);
		ipa_->setDelayedControls.connect(this, [](const ControlList &list, uint32_t) { reportSensor(list); });

		sensor_.model = "imx708";
		sensor_.bitsPerPixel = 10;
		sensor_.cfaPattern = 0;
		sensor_.pixelArrayArea = { 0, 0, 4640, 2658 };
		sensor_.activeArea = { 16, 24, 4608, 2592 };
		InitParams params;
		params.lensPresent = true;
		params.sensorInfo = sensor_;
		params.controllerMinFrameDurationUs = 1e6 / 30;
		void *front, *back;
		params.fe = sharedMemory(sizeof(libpisp::FrontEnd), &front);
		params.be = sharedMemory(sizeof(libpisp::BackEnd), &back);
		new (front) libpisp::FrontEnd(true, libpisp::BCM2712_D0);
		new (back) libpisp::BackEnd(libpisp::BackEnd::Config({}), libpisp::BCM2712_D0);
		InitResult result;
		if (ipa_->init(IPASettings(tuning, sensor_.model), params, &result))
			exit(1);
		pisp_ = result.controlInfo.count(controls::rpi::SCALER_CROPS);

		SharedFD file(open(buffers.c_str(), O_RDWR));
		ipa_->mapBuffers({ IPABuffer(Embedded, { { file, 0, BufferBytes } }),
				   IPABuffer(Statistics, { { file, BufferBytes, BufferBytes } }) });
	}

	void start(std::istream &in)
	{
		Rectangle &crop = sensor_.analogCrop;
		in >> sensor_.outputSize.width >> sensor_.outputSize.height >> sensor_.minLineLength >>
			sensor_.pixelRate >> crop.x >> crop.y >> crop.width >> crop.height;
		crop.translateBy(sensor_.activeArea.topLeft());
		sensor_.maxLineLength = sensor_.minLineLength;
		sensor_.minFrameLength = sensor_.outputSize.height + 40;
		sensor_.maxFrameLength = 65535;
		hblank_ = sensor_.minLineLength - sensor_.outputSize.width;

		ConfigParams params;
		params.transform = 0;
		params.sensorControls = sensorControls_ = deviceControls({
			{ V4L2_CID_ANALOGUE_GAIN, { 112, 960 } }, { V4L2_CID_EXPOSURE, { 4, 65487 } },
			{ V4L2_CID_VBLANK, { 40, 64000 } }, { V4L2_CID_HBLANK, { hblank_, hblank_ } } });
		std::map<int, std::pair<int, int>> isp;
		for (int id : { V4L2_CID_RED_BALANCE, V4L2_CID_BLUE_BALANCE, V4L2_CID_DIGITAL_GAIN })
			isp[id] = { 0, 65535 };
		for (int id = FirstIspControl; id < FirstIspControl + 16; id++)
			isp[id] = { 0, 65535 };
		params.ispControls = deviceControls(isp);
		params.lensControls = deviceControls({ { V4L2_CID_FOCUS_ABSOLUTE, { 0, 1023 } } });
		params.lsTableHandle = sharedMemory(MaxLsGridSize);
		ConfigResult configured;
		if (ipa_->configure(sensor_, params, &configured))
			exit(1);
		const ControlInfo &travel = configured.controlInfo.at(&controls::LensPosition);
		std::cout << "far=" << travel.min().toString() << " near=" << travel.max().toString() << ' ';
		reportSensor(configured.sensorControls);
		reportLens(configured.lensControls);

		StartResult started;
		ipa_->start(readControls(in), &started);
		reportSensor(started.controls);
		frames_ = 0;
	}

	void frame(std::istream &in)
	{
		int64_t timestampNs;
		int32_t lines, gain, vblank;
		in >> timestampNs >> nowNs >> lines >> gain >> vblank;
		PrepareParams params;
		params.buffers = { 0, Embedded, Statistics };
		params.sensorControls = ControlList(sensorControls_);
		params.sensorControls.set(V4L2_CID_EXPOSURE, lines);
		params.sensorControls.set(V4L2_CID_ANALOGUE_GAIN, gain);
		params.sensorControls.set(V4L2_CID_VBLANK, vblank);
		params.sensorControls.set(V4L2_CID_HBLANK, hblank_);
		params.sensorControls.set(controls::SensorTimestamp, timestampNs);
		params.requestControls = readControls(in);
		params.ipaContext = frames_;
		params.delayContext = frames_ < SensorDelay ? 0 : (frames_ - SensorDelay) % 16;
		ipa_->prepareIsp(params);
		if (!pisp_) // its statistics came with the frame
			ipa_->processStats({ params.buffers, frames_ });
		frames_++;
	}

private:
	std::unique_ptr<IPARPiInterface> ipa_;
	IPACameraSensorInfo sensor_;
	ControlInfoMap sensorControls_;
	int32_t hblank_ = 0;
	uint32_t frames_ = 0;
	bool pisp_;
};

} // namespace

// Everything in this process keeps the simulator's time, however slowly qemu runs.
extern "C" int clock_gettime(clockid_t, timespec *time) noexcept
{
	*time = { nowNs / 1000000000, nowNs % 1000000000 };
	return 0;
}

int main(int, char **arguments)
{
	void *module = dlopen(arguments[1], RTLD_LAZY);
	if (!module) {
		std::cerr << dlerror() << std::endl;
		return 1;
	}
	std::map<int, std::unique_ptr<Camera>> cameras;
	// The IPA aborts if it is destroyed while its white-balance thread is busy, so that waits a while.
	std::deque<std::unique_ptr<Camera>> closed;
	for (std::string line; std::getline(std::cin, line); std::cout << std::endl) {
		std::istringstream in(line);
		int number;
		std::string verb;
		in >> number >> verb;
		if (verb == "open")
			cameras[number] = std::make_unique<Camera>(module, in);
		else if (verb == "start")
			cameras.at(number)->start(in);
		else if (verb == "frame")
			cameras.at(number)->frame(in);
		else
			closed.push_back(std::move(cameras.extract(number).mapped()));
		if (closed.size() > 4)
			closed.pop_front();
	}
	_exit(0);
}
