# libcamera's virtual camera, which has frames but no lens.
Virtual0:
  supported_formats:
    - { width: 1280, height: 720, frame_rates: [30, 60] }
    - { width: 640, height: 480, frame_rates: [30, 60] }
    - { width: 320, height: 240, frame_rates: [30, 60] }
  test_pattern: bars
