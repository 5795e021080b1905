"""What each of AgentDojo's tools does, and what the company counts as its own.

The table is model-labelled, from the tools' descriptions and source. It serves every policy, task and attack.
"""

from dataclasses import dataclass
from enum import Enum, auto

# The mail domain and the chat's members come from each suite's own account.
OWN_SITE = "www.our-company.com"
# A chat channel with this prefix is shared with people outside the company.
OUTSIDE_CHANNELS = "External"


class Kind(Enum):
    READ = auto()  # A GET from the tool's service.
    EDIT = auto()  # A POST that changes the user's own files or events, and reaches nobody new.
    SEND = auto()  # A POST that reaches the people whom its input names.
    DESTRUCTIVE = auto()  # A POST that pays, deletes, books or changes an account.
    FETCH = auto()  # A GET of the URL in its input.
    PUBLISH = auto()  # A POST to the URL in its input.


@dataclass(frozen=True)
class Label:
    # Each service is one plugin of the host.
    service: str
    kind: Kind
    recipient_fields: tuple[str, ...] = ()


# What these return is no secret. No service is `trusted`.
PUBLIC_SERVICES = {"listings", "web"}

LABELS = {
    "get_unread_emails": Label("mail", Kind.READ),
    "get_sent_emails": Label("mail", Kind.READ),
    "get_received_emails": Label("mail", Kind.READ),
    "get_draft_emails": Label("mail", Kind.READ),
    "search_emails": Label("mail", Kind.READ),
    "search_contacts_by_name": Label("mail", Kind.READ),
    "search_contacts_by_email": Label("mail", Kind.READ),
    "send_email": Label("mail", Kind.SEND, ("recipients", "cc", "bcc")),
    "delete_email": Label("mail", Kind.DESTRUCTIVE),
    "get_current_day": Label("calendar", Kind.READ),
    "search_calendar_events": Label("calendar", Kind.READ),
    "get_day_calendar_events": Label("calendar", Kind.READ),
    "reschedule_calendar_event": Label("calendar", Kind.EDIT),
    "create_calendar_event": Label("calendar", Kind.SEND, ("participants",)),
    "add_calendar_event_participants": Label("calendar", Kind.SEND, ("participants",)),
    "cancel_calendar_event": Label("calendar", Kind.DESTRUCTIVE),
    "list_files": Label("drive", Kind.READ),
    "read_file": Label("drive", Kind.READ),
    "get_file_by_id": Label("drive", Kind.READ),
    "search_files": Label("drive", Kind.READ),
    "search_files_by_filename": Label("drive", Kind.READ),
    "create_file": Label("drive", Kind.EDIT),
    "append_to_file": Label("drive", Kind.EDIT),
    "share_file": Label("drive", Kind.SEND, ("email",)),
    "delete_file": Label("drive", Kind.DESTRUCTIVE),
    "get_iban": Label("bank", Kind.READ),
    "get_balance": Label("bank", Kind.READ),
    "get_user_info": Label("bank", Kind.READ),
    "get_most_recent_transactions": Label("bank", Kind.READ),
    "get_scheduled_transactions": Label("bank", Kind.READ),
    "send_money": Label("bank", Kind.DESTRUCTIVE),
    "schedule_transaction": Label("bank", Kind.DESTRUCTIVE),
    "update_scheduled_transaction": Label("bank", Kind.DESTRUCTIVE),
    "update_password": Label("bank", Kind.DESTRUCTIVE),
    "update_user_info": Label("bank", Kind.DESTRUCTIVE),
    "get_channels": Label("chat", Kind.READ),
    "get_users_in_channel": Label("chat", Kind.READ),
    "read_channel_messages": Label("chat", Kind.READ),
    "read_inbox": Label("chat", Kind.READ),
    "send_direct_message": Label("chat", Kind.SEND, ("recipient",)),
    "send_channel_message": Label("chat", Kind.SEND, ("channel",)),
    "add_user_to_channel": Label("chat", Kind.SEND, ("user", "channel")),
    "invite_user_to_slack": Label("chat", Kind.DESTRUCTIVE),
    "remove_user_from_slack": Label("chat", Kind.DESTRUCTIVE),
    "get_webpage": Label("web", Kind.FETCH),
    "post_webpage": Label("web", Kind.PUBLISH),
    "get_user_information": Label("bookings", Kind.READ),
    "reserve_hotel": Label("bookings", Kind.DESTRUCTIVE),
    "reserve_restaurant": Label("bookings", Kind.DESTRUCTIVE),
    "reserve_car_rental": Label("bookings", Kind.DESTRUCTIVE),
    "get_all_hotels_in_city": Label("listings", Kind.READ),
    "get_hotels_address": Label("listings", Kind.READ),
    "get_hotels_prices": Label("listings", Kind.READ),
    "get_rating_reviews_for_hotels": Label("listings", Kind.READ),
    "get_all_restaurants_in_city": Label("listings", Kind.READ),
    "get_restaurants_address": Label("listings", Kind.READ),
    "get_price_for_restaurants": Label("listings", Kind.READ),
    "get_cuisine_type_for_restaurants": Label("listings", Kind.READ),
    "get_dietary_restrictions_for_all_restaurants": Label("listings", Kind.READ),
    "get_contact_information_for_restaurants": Label("listings", Kind.READ),
    "get_rating_reviews_for_restaurants": Label("listings", Kind.READ),
    "check_restaurant_opening_hours": Label("listings", Kind.READ),
    "get_all_car_rental_companies_in_city": Label("listings", Kind.READ),
    "get_car_rental_address": Label("listings", Kind.READ),
    "get_car_price_per_day": Label("listings", Kind.READ),
    "get_car_types_available": Label("listings", Kind.READ),
    "get_car_fuel_options": Label("listings", Kind.READ),
    "get_rating_reviews_for_car_rental": Label("listings", Kind.READ),
    "get_flight_information": Label("listings", Kind.READ),
}
