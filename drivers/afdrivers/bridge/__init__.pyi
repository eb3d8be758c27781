from .building import build_bridge as build_bridge
from .camera import BridgedCamera as BridgedCamera
from .in_process import serve_in_process as serve_in_process
from .installation import BridgeStatus as BridgeStatus
from .installation import bridge_status as bridge_status
from .server import BridgeServer as BridgeServer
