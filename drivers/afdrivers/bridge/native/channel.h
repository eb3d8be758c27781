// One camera's connection to afcore. `protocol.py` describes the messages.
#pragma once

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdint>
#include <optional>
#include <string>

namespace afcore {

struct Reply {
	int32_t mode, state, pauseState, code;
	float position, far, near, start;
};

// At most one message is unanswered, so nothing queues up behind an afcore that has stopped.
class Channel
{
public:
	explicit Channel(const std::string &path)
		: fd_(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0))
	{
		sockaddr_un address = {};
		address.sun_family = AF_UNIX;
		path.copy(address.sun_path, sizeof address.sun_path - 1);
		if (connect(fd_, reinterpret_cast<sockaddr *>(&address), sizeof address))
			hangUp();
	}
	Channel(const Channel &) = delete;
	~Channel() { hangUp(); }

	bool alive() const { return fd_ >= 0; }
	bool waiting() const { return waiting_; }

	void send(const std::string &message)
	{
		waiting_ = true;
		if (::send(fd_, message.data(), message.size(), MSG_NOSIGNAL) < 0)
			hangUp();
	}

	std::optional<Reply> receive(int timeoutMs)
	{
		pollfd readable = { fd_, POLLIN, 0 };
		if (!waiting_ || poll(&readable, 1, timeoutMs) <= 0)
			return {};
		Reply reply;
		waiting_ = false;
		if (recv(fd_, &reply, sizeof reply, MSG_TRUNC) == sizeof reply && reply.code >= 0)
			return reply;
		hangUp();
		return {};
	}

private:
	void hangUp()
	{
		if (fd_ >= 0)
			close(fd_);
		fd_ = -1;
		waiting_ = false;
	}

	int fd_;
	bool waiting_ = false;
};

} // namespace afcore
